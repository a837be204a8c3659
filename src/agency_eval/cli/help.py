"""A command's `--help`: its flags under headings, and then examples."""

from collections.abc import Callable
from typing import Any

import click

from agency_eval.core.options import Heading


class Flag(click.Option):
    """A flag, with the heading under which it is shown."""

    def __init__(self, *args: Any, heading: Heading, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = heading


class Command(click.Command):
    """A command whose help groups its flags, and ends with examples of its arguments."""

    def __init__(self, *args: Any, examples: tuple[str, ...], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = examples

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[Heading | None, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                heading = parameter.heading if isinstance(parameter, Flag) else None
                sections.setdefault(heading, []).append(record)
        for heading in Heading:
            if heading in sections:
                with formatter.section(heading.value):
                    formatter.write_dl(sections[heading])
        with formatter.section("Help" if len(sections[None]) == 1 else "Other"):
            formatter.write_dl(sections[None])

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
