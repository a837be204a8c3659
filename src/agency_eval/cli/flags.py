"""Making a command's flags from its groups of options."""

import typing
from collections.abc import Callable, Collection
from typing import Any, Literal, TypeVar

import click

from agency_eval.cli.help import Flag
from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.options import Heading, Option, Options, options_of

Command = TypeVar("Command", bound=Callable[..., Any])


def flags(group: type[Options], without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each option of a group. One that is not given is None."""

    def apply(command: Command) -> Command:
        for option in reversed(options_of(group).values()):
            if not (option.is_python_only or option.name in without):
                command = _flag(option)(command)
        return command

    return apply


def flag(*names: str, heading: Heading, **details: Any) -> Callable[[Command], Command]:
    """Declare a flag. Unless it takes several values, two that differ are refused."""
    is_plain_switch = details.get("is_flag") and not any("/" in name for name in names)
    if not (details.get("multiple") or is_plain_switch):
        default = details.pop("default", None)
        details |= {"multiple": True, "callback": _only_value}
        if default is not None:
            details["default"] = [default]
    return click.option(*names, cls=Flag, heading=heading, **details)


def result_flags(command: Command) -> Command:
    """Add the flags of every command that may call a judge and makes a result."""
    command = flag(
        "--report",
        "reports",
        metavar="PATH",
        multiple=True,
        help="Also write a report: .html, .md, .xml (JUnit) or .csv. May be repeated.",
        heading=Heading.WRITING,
    )(command)
    return flag(
        "--dry-run",
        is_flag=True,
        help="Estimate calls, tokens and cost, and call nothing.",
        heading=Heading.CALLS,
    )(command)


def run_to_make_or_resume(resume: str | None, run_id: str | None) -> dict[str, Any]:
    """Turn `--resume [ID]` and `--run-id` into the keywords of `run` and `compare`."""
    if resume and run_id and resume != run_id:
        raise InputError("--resume and --run-id name different runs. Give one id.")
    return {"run_id": resume or run_id, "resume": resume is not None}


def _flag(option: Option) -> Callable[[Command], Command]:
    names = [*filter(None, [option.short_flag]), option.flag]
    details: dict[str, Any] = {"metavar": option.metavar, "help": _help(option)}
    if option.if_bare is not None:
        details |= {"is_flag": False, "flag_value": option.if_bare}
    elif option.kind is bool:
        details |= {"is_flag": True, "default": None}
        if option.default:
            names[-1] += f"/--no-{option.flag.removeprefix('--')}"
    if option.takes_pairs:
        details |= {"multiple": True, "callback": _pairs, "metavar": option.metavar or "KEY=VALUE"}
    elif option.takes_many:
        details |= {"multiple": True, "callback": lambda _, __, values: values or None}
    elif typing.get_origin(option.kind) is Literal:
        details["type"] = click.Choice(typing.get_args(option.kind))
    elif option.kind in (int, float):
        details["type"] = option.kind
    assert option.heading
    return flag(*names, option.name, heading=option.heading, **details)


def _help(option: Option) -> str:
    if option.takes_many or option.takes_pairs:
        return f"{option.help} May be repeated."
    default = option.default_text
    if default is None and option.default is not None and option.kind is not bool:
        default = str(option.default)
    return option.help if default is None else f"{option.help}  [default: {default}]"


def _only_value(_: click.Context, flag: click.Parameter, values: tuple[Any, ...]) -> Any:
    """Return a flag's value. Click alone would keep the last, and drop the others in silence."""
    if len(set(values)) > 1:
        name = " or ".join([flag.opts[-1], *flag.secondary_opts])
        raise click.UsageError(
            f"{name} is given {len(values)} times, and takes one value. Keep one."
        )
    return values[0] if values else None


def _pairs(
    _: click.Context, flag: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any] | None:
    values: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        if flag.name == "max_increase":
            text = text.removesuffix("%")
        value = _value(text, keeps_versions=flag.name not in ("judge_options", "max_increase"))
        if values.setdefault(key, value) != value:
            raise click.UsageError(f"{flag.opts[-1]} gives {key} two values. Keep one.")
    return values or None


def _value(text: str, *, keeps_versions: bool) -> Any:
    """Read a value as JSON, or else as text. A version such as 1.10 is not the number 1.1."""
    try:
        value = json_text.decode(text)
    except ValueError:
        return text
    is_rewritten = isinstance(value, float) and text not in (repr(value), f"{value:g}")
    return text if is_rewritten and keeps_versions else value
