"""Where a command may write its result."""

import os
from collections.abc import Iterable

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, check_writable, is_inside
from agency_eval.runs import layout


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
