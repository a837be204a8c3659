"""`--dry-run`: the same job, with each call counted instead of made."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec

from agency_eval.models.protocol import Request, StopError, Usage

P = ParamSpec("P")

# A verdict with a short explanation. A model that thinks first uses more.
TYPICAL_OUTPUT_TOKENS = 150
_BYTES_A_TOKEN = 4

estimated_usage: ContextVar[Usage | None] = ContextVar("agency_eval_estimate", default=None)


class NotCalled(StopError):
    """In place of a reply. The job treats the input as not reached, and goes on to the next."""


class DryRunOver(Exception):
    """Ends a job once its calls are counted, before it concludes or writes anything."""


def estimate(command: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> Usage:
    """What `judge`, `score`, `rank` or `calibrate` would spend. Calls no model and writes nothing.

    estimate(judge, "runs/old", "runs/new", samples=2).cost_usd
    """
    usage = Usage()
    token = estimated_usage.set(usage)
    try:
        command(*args, **kwargs)
    except DryRunOver:
        pass
    finally:
        estimated_usage.reset(token)
    return usage


def request_bytes(request: Request) -> int:
    return len(f"{request.system}{request.user}{request.schema or ''}".encode())


def typical_input_tokens(request: Request) -> int:
    return request_bytes(request) // _BYTES_A_TOKEN
