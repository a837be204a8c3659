"""The options that several commands share. Their ranges and defaults are in `core/settings.py`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from agency_eval.core import json_text
from agency_eval.core.errors import InputError

Command = TypeVar("Command", bound=Callable[..., Any])


def _several(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def key_values(
    _context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any] | None:
    options = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        try:
            value = json_text.decode(text)
            # A version such as 1.10 is not the number 1.1.
            is_mangled = isinstance(value, float) and text not in (repr(value), f"{value:g}")
            options[key] = text if is_mangled and option.name != "judge_options" else value
        except ValueError:
            options[key] = text
    return options or None


JUDGE_HELP = "The judge.  [default: by the first key that is set, else the local model]"
judge_option = click.option("--judge", metavar="PROVIDER:MODEL", help=JUDGE_HELP)

report_option = click.option(
    "--report",
    "reports",
    metavar="PATH",
    multiple=True,
    help="Also write a report: .html, .md, .xml (JUnit) or .csv. May be repeated.",
)

out_option = click.option("-o", "--out", metavar="PATH", help="Also write the result as JSON.")

runs_dir_option = click.option(
    "--runs-dir", metavar="DIR", help="Where to find a run by its id.  [default: runs]"
)

labels_option = click.option(
    "--labels",
    metavar="FILE",
    help="Pairs that people labelled in a report's label mode. Their preference then decides.",
)

column_options = _several(
    *(
        click.option(
            f"--{role}-column", metavar="NAME", help=f"The field, or dotted path, of the {what}."
        )
        for role, what in (
            ("id", "id"),
            ("task", "task"),
            ("goal", "goal"),
            ("expected", "expected answer"),
            ("tags", "tags"),
        )
    )
)

suite_option = _several(
    column_options,
    click.option(
        "--inputs",
        metavar="SUITE",
        help="Use this suite's goals and checks, not those stored with a run.",
    ),
    runs_dir_option,
)

model_options = _several(
    click.option(
        "--judge-option",
        "judge_options",
        metavar="KEY=VALUE",
        multiple=True,
        callback=key_values,
        help="A parameter for the judge's service, such as temperature=0. May be repeated.",
    ),
    click.option("--judge-instructions", metavar="FILE", help="Your own rules for the judge."),
    click.option(
        "--show",
        type=click.Choice(["auto", "answer"]),
        help="Send the judge turns, tool calls and changed files too, or only final responses.  "
        "[default: auto]",
    ),
    click.option(
        "--show-budget",
        type=int,
        metavar="CHARACTERS",
        help="The most of those in one prompt.  [default: 60000]",
    ),
    click.option("--concurrency", type=int, help="Calls in flight.  [default: 16]"),
    click.option(
        "--call-timeout", type=float, help="Seconds that a call may take.  [default: 120]"
    ),
    click.option(
        "--cache/--no-cache", default=None, help="Reuse and keep replies.  [default: cache]"
    ),
    click.option(
        "--max-calls", type=int, help="Stop, with a partial result, after this many calls."
    ),
    click.option(
        "--max-cost", type=float, metavar="USD", help="Stop before the cost could pass this."
    ),
    click.option(
        "--dry-run", is_flag=True, help="Estimate calls, tokens and cost, and call nothing."
    ),
    click.option(
        "--alpha", type=float, help="The accepted chance of a false finding.  [default: 0.05]"
    ),
)

sampling_options = _several(
    click.option("--samples", type=int, help="Judge samples per input.  [default: 3]"),
    click.option(
        "--position-bias",
        type=click.Choice(["swap", "none"]),
        help="Alternate the responses' order across samples, or keep it.  [default: swap]",
    ),
)

margin_option = click.option(
    "--margin-threshold", type=int, help="The lead in wins to exceed.  [default: 0]"
)

threshold_option = click.option(
    "--confidence-threshold",
    type=int,
    help="The least confidence that counts as a win.  [default: 50]",
)


def _percentages(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any] | None:
    return key_values(context, option, tuple(pair.removesuffix("%") for pair in pairs))


gate_options = _several(
    click.option(
        "--fail-if",
        type=click.Choice(["worse", "not-better", "not-as-good"]),
        help="Exit 1 if B is worse in any way; or unless it is better; or unless it is shown to "
        "be within --tolerance of A. Exit 3 if that can't be told.",
    ),
    click.option(
        "--tolerance", type=float, metavar="POINTS", help="The loss that not-as-good must rule out."
    ),
)

decision_options = _several(
    gate_options,
    click.option(
        "--max-increase",
        metavar="NAME=PERCENT",
        multiple=True,
        callback=_percentages,
        help="B is worse if its costUsd, tokens, durationMs or toolCalls rises by more than this, "
        "and by more than chance. May be repeated.",
    ),
    click.option(
        "--allow-regressions",
        type=int,
        metavar="N",
        help="B is worse if more than N inputs broke, whatever chance could explain.",
    ),
    click.option("--stop-early", is_flag=True, help="Stop as soon as the answer is known."),
    click.option("--seed", type=int, default=0, show_default=True, help="For the inputs' order."),
)


agent_options = _several(
    click.option(
        "--agent",
        metavar="FILE[:FUNCTION]",
        help="A Python agent; also MODULE:FUNCTION.  [default function: main]",
    ),
    click.option(
        "--agent-cmd", metavar="COMMAND", help='Any program, as in "node agent.js {task}".'
    ),
    click.option(
        "--agent-stdin",
        type=click.Choice(["task", "messages"]),
        is_flag=False,
        flag_value="task",
        help="Send the command the task, or all the messages as JSON, on standard input.",
    ),
    click.option(
        "--agent-url", metavar="URL", help="An endpoint that takes OpenAI's chat request."
    ),
    click.option(
        "--agent-body",
        metavar="JSON",
        help="Another body for it, with {task}, {messages} or {conversation}.",
    ),
    click.option("--agent-output", metavar="PATH", help="Where its answer is, as in data.0.text."),
    click.option(
        "--agent-header",
        "agent_headers",
        metavar="'NAME: VALUE'",
        multiple=True,
        help="A header for it. $VARIABLE in the value is filled in, and never stored.",
    ),
    click.option(
        "--param",
        "params",
        metavar="KEY=VALUE",
        multiple=True,
        callback=key_values,
        help="A keyword for the function, or {KEY} in the command or the body. May be repeated.",
    ),
    click.option("--fresh-imports", is_flag=True, help="Start a new Python for each trial."),
    click.option(
        "--shared-imports",
        is_flag=True,
        help="Import a Python agent only once. Trials then share whatever it made on import.",
    ),
)

run_options = _several(
    click.option(
        "--inputs",
        metavar="SUITE",
        help="A .json, .jsonl, .yaml, .csv or .xlsx file, a folder or a run.",
    ),
    column_options,
    click.option(
        "--goal", metavar="TEXT", help="The goal for inputs without one; alone, one task to run."
    ),
    click.option("--no-grade", is_flag=True, help="Allow inputs with no goal or checks."),
    click.option(
        "--only", metavar="ID_OR_TAG", multiple=True, help="Run only these inputs. May be repeated."
    ),
    click.option("--limit", type=int, metavar="N", help="Run only the first N inputs."),
    click.option("--trials", type=int, metavar="N", help="Tries of each input.  [default: 1]"),
    click.option("--run-id", metavar="ID", help="The run's name.  [default: the date and time]"),
    click.option(
        "--runs-dir", metavar="DIR", default="runs", show_default=True, help="Where runs are kept."
    ),
    click.option(
        "-n", "--parallel", type=int, help="Trials at a time.  [default: 1, or all a cluster takes]"
    ),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="For each turn of an input without timeoutSec.  [default: 60]",
    ),
    click.option(
        "--link",
        metavar="PATH",
        multiple=True,
        help="Share this file or folder of the project with the trials, and don't copy it.",
    ),
    click.option(
        "--cwd", metavar="DIR", help="Let all trials work in this folder, and not in a copy."
    ),
    click.option(
        "--user-model",
        metavar="PROVIDER:MODEL",
        help="The model that plays an input's user.  [default: the judge]",
    ),
    click.option(
        "--resume", metavar="[ID]", is_flag=False, flag_value="", help="Run what is not finished."
    ),
    click.option(
        "--retry-failed", is_flag=True, help="Resume, and also run the failed trials again."
    ),
    click.option(
        "--cluster", metavar="ADDRESS", help="Run trials on this Dask scheduler's workers."
    ),
)


def run_to_make_or_resume(resume: str | None, run_id: str | None) -> dict[str, Any]:
    """Turn `--resume [ID]` and `--run-id` into the keywords of `run` and `compare`."""
    if resume and run_id and resume != run_id:
        raise InputError("--resume and --run-id name different runs. Give one id.")
    return {"run_id": resume or run_id, "resume": resume is not None}
