"""What every judging command does around its calls: check where it will write, and write there."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, check_writable, is_inside, write_json
from agency_eval.core.messages import notice
from agency_eval.models.session import Session
from agency_eval.runs import layout

R = TypeVar("R", bound=msgspec.Struct)


async def run_job(
    sessions: Sequence[Session],
    work: Callable[[], Awaitable[object]],
    result: Callable[[], R],
    out: StrPath | None,
) -> R:
    """Do `work` with the sessions open. If it is interrupted, `result` is saved as it stands."""
    try:
        async with contextlib.AsyncExitStack() as stack:
            for session in sessions:
                await stack.enter_async_context(session)
            await work()
    except asyncio.CancelledError:
        for session in sessions:
            session.stopped = "interrupted"
        # An empty result must not replace an earlier one.
        if out is not None and any(session.has_replies for session in sessions):
            write_json(out, result())
            notice(f"What was finished is in {out}. Run the command again to go on.")
        raise
    finished = result()
    if out is not None:
        write_json(out, finished)
    return finished


def check_result_path(out: StrPath | None, sources: Iterable[object]) -> None:
    """Refuse a path that can't be written, or that is an input or a part of a run."""
    if out is None:
        return
    paths = [source for source in sources if isinstance(source, str | os.PathLike)]
    for run in filter(os.path.isdir, paths):
        parts = (os.path.join(run, name) for name in (layout.CONFIG, layout.SUMMARY, layout.INPUTS))
        is_layout_d_file = os.path.basename(out).endswith(".jsonl") and is_inside(out, run)
        if is_layout_d_file or any(is_inside(out, part) for part in parts):
            raise InputError(f"{out}: is a part of the run {run}. Choose another output path.")
    check_writable(out, paths)
