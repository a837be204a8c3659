"""The two scripts: finding the command, and turning errors into a line and an exit code."""

import gc
import importlib
import io
import os
import sys
import warnings

import click

from agency_eval.cli.help import Group
from agency_eval.core.errors import AgencyEvalError, AgencyEvalWarning
from agency_eval.core.messages import notice

# A command is the function `command` in the module named here, imported only when it is used.
COMMANDS = {
    "init": ("init", "Write a small suite and an agent to start from."),
    "compare": ("compare", "Run an agent beside its baseline, and decide."),
    "run": ("run", "Run an agent over a suite."),
    "judge": ("judge", "Compare two records or two runs."),
    "extract": ("extract", "Turn a statelog into an eval record."),
    "check": ("check", "Apply behavioural checks to a record or a run."),
    "score": ("score", "Rate a record or a run from 0 to 100."),
    "rank": ("rank", "Rank several runs."),
    "calibrate": ("calibrate", "Measure a judge against labelled pairs."),
    "report": ("report", "Write a result or a run as HTML, Markdown, JUnit XML or CSV."),
    "list": ("list_runs", "Show the runs, with their pass rate and cost."),
    "import": ("import_run", "Make a run from a table, traces or transcripts."),
    "schema": ("schema", "Print the JSON Schema of a suite."),
    "cache": ("cache", "Inspect or clear the cache of judge calls."),
}


class _LazyGroup(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"agency_eval.cli.{COMMANDS[cmd_name][0]}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


_CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


@click.group(
    "eval",
    cls=_LazyGroup,
    examples=(
        "init",
        "compare --agent agent.py --inputs suite.yaml --baseline main",
        "compare --help",
    ),
    context_settings=_CONTEXT,
)
@click.version_option(package_name="agency-eval")
def eval_group() -> None:
    """Find out whether the new version of an agent is really better."""


@click.group(commands=[eval_group], context_settings=_CONTEXT)
@click.version_option(package_name="agency-eval")
def agency_group() -> None:
    """The `eval` commands of Agency. They are also installed as `agency-eval`."""


def agency_script() -> None:
    _main(agency_group)


def agency_eval_script() -> None:
    _main(eval_group)


def _main(group: click.Group) -> None:
    code = _exit_code(group)
    gc.freeze()  # Collecting the SDKs' objects on the way out would take a fifth of a second.
    sys.exit(code)


def _exit_code(group: click.Group) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.simplefilter("default", AgencyEvalWarning)
    warnings.showwarning = lambda message, *_, **__: notice(f"warning: {message}")
    try:
        return group.main(standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        notice(error.format_message())
        return 2
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "agency eval"
        notice(f"Error: {error.format_message()} See `{path} --help`.")
        return 2
    except (click.Abort, KeyboardInterrupt):
        notice("Interrupted.")
        # Everything is saved by now, and a local model's thread would hold up a normal exit.
        os._exit(130)
    except AgencyEvalError as error:
        notice(f"Error: {error}")
        return error.exit_code
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        notice(f"Error: {place}{error.strerror or error}. Fix that and run the command again.")
        return 3
