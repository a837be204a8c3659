"""`--dry-run`."""

from collections.abc import Callable
from typing import ParamSpec

from agency_eval.engine.commands import plan_of, size_of
from agency_eval.models.protocol import Usage

P = ParamSpec("P")


def estimate(command: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> Usage:
    """Count what a judging command would spend. It calls no model and writes nothing.

    Args:
        command: One that can call a judge, such as `compare` or `judge`, or its async twin.
        args, kwargs: What that would be called with.

    Example:
        estimate(judge, "runs/old", "runs/new", samples=2).cost_usd
    """
    return size_of(plan_of(command)(*args, **kwargs))
