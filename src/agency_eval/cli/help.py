"""A command's `--help`: its flags under headings, and then examples."""

from collections.abc import Callable
from typing import Any

import click

# In the order in which they are shown. A flag that is under none is shown last.
_HEADINGS = {
    "The agent": "--agent --agent-cmd --agent-stdin --agent-url --agent-body --agent-output "
    "--agent-header --param",
    "The baseline": "--baseline --baseline-agent --baseline-param --reuse",
    "What to read": "--inputs --goal --checks --rubric --labels --no-grade --only --limit",
    "Running": "--trials --parallel --timeout --user-model --cluster --continue-on-error "
    "--fresh-imports --shared-imports --link --cwd",
    "Stored runs": "--run-id --runs-dir --resume --retry-failed",
    "The decision and the gate": "--fail-if --tolerance --max-increase --allow-regressions "
    "--min-score --alpha --stop-early --seed",
    "What to write": "--out --report --preview-chars --compact",
    "The judge": "--judge --judge-option --judge-instructions --show --show-budget --samples "
    "--position-bias --confidence-threshold --margin-threshold",
    "Calls and cost": "--dry-run --max-cost --max-calls --cache --concurrency --call-timeout",
    "Fields that have other names": "--id-column --task-column --goal-column --expected-column "
    "--tags-column --response-column --trial-column --system-column --score-column",
}


class Command(click.Command):
    """A command whose help groups its flags, and ends with examples of its arguments."""

    def __init__(self, *args: Any, examples: tuple[str, ...], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = examples

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {
            max(option.opts, key=len): record
            for option in self.get_params(ctx)
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx))
        }
        for heading, flags in _HEADINGS.items():
            if under := [records.pop(flag) for flag in flags.split() if flag in records]:
                with formatter.section(heading):
                    formatter.write_dl(under)
        with formatter.section("Help" if len(records) == 1 else "Other"):
            formatter.write_dl(list(records.values()))

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples" if len(self.examples) > 1 else "Example"):
            for arguments in self.examples:  # Each stays on one line, so that it can be copied.
                formatter.write(f"  {ctx.command_path} {arguments}".rstrip() + "\n")


class Group(Command, click.Group):
    """A group of commands, whose help ends with examples."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        click.Group.format_options(self, ctx, formatter)


def command_named(name: str, *examples: str) -> Callable[[Callable[..., Any]], Command]:
    """Declare a command. Each example is what follows its name."""
    return click.command(name, cls=Command, examples=examples)
