"""The options that several commands share. Their ranges and defaults are in `core/settings.py`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from agency_eval.core import json_text

Command = TypeVar("Command", bound=Callable[..., Any])


def _several(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _key_values(
    _context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any] | None:
    options = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        try:
            options[key] = json_text.decode(text)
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
    help="Also write a report: .html, .md or .xml (JUnit). May be repeated.",
)

out_option = click.option("-o", "--out", metavar="PATH", help="Also write the result as JSON.")

suite_option = click.option(
    "--inputs",
    metavar="SUITE",
    help="Use this suite's goals and checks, not those stored with a run.",
)

model_options = _several(
    click.option(
        "--judge-option",
        "judge_options",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_key_values,
        help="A parameter for the judge's service, such as temperature=0. May be repeated.",
    ),
    click.option("--judge-instructions", metavar="FILE", help="Your own rules for the judge."),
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

threshold_option = click.option(
    "--confidence-threshold",
    type=int,
    help="The least confidence that counts as a win.  [default: 50]",
)


def _percentages(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any] | None:
    return _key_values(context, option, tuple(pair.removesuffix("%") for pair in pairs))


decision_options = _several(
    click.option(
        "--fail-if",
        type=click.Choice(["worse", "not-better", "not-as-good"]),
        help="Exit 1 if B is worse in any way; or unless it is better; or unless it is shown to "
        "be within --tolerance of A. Exit 3 if that can't be told.",
    ),
    click.option(
        "--tolerance", type=float, metavar="POINTS", help="The loss that not-as-good must rule out."
    ),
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
    click.option("--stop-early", is_flag=True, help="Stop judging as soon as the answer is known."),
    click.option("--seed", type=int, default=0, show_default=True, help="For the inputs' order."),
)
