"""What the processes of a run say to each other."""

from typing import Any

import msgspec


class Job(msgspec.Struct):
    """One input to run, with absolute paths."""

    folder: str
    input_json: str
    """The text of its input.json."""
    task: Any
    files: str | None
    timeout: float
    shared_cwd: str | None = None


class Ready(msgspec.Struct):
    """The host's first message."""

    error: str | None = None
    started_threads: bool = False
