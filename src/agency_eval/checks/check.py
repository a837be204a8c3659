"""What a check or a metric says, what it is given, and what comes of it."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

import msgspec
from msgspec import UNSET, Meta, UnsetType

from agency_eval.core import json_text
from agency_eval.records.transcript import Transcript

_Text = Annotated[str, Meta(min_length=1)]
_Count = Annotated[int, Meta(ge=0)]
_Amount = Annotated[float, Meta(ge=0)]


class _Strict(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    pass


class ToolPattern(_Strict):
    """Calls of a tool. `args` need only be among the call's arguments."""

    name: _Text
    args: dict[str, Any] | None = None
    succeeded: bool | None = None


class CountedToolPattern(ToolPattern):
    """Calls of a tool, and how many there must be. At least one, if no count is given."""

    times: _Count | None = None
    min_times: _Count | None = None
    max_times: _Count | None = None


class InterruptPattern(_Strict):
    """An interrupt of this kind, whose message contains this text, and that ended this way."""

    kind: str | None = None
    message: str | None = None
    outcome: Literal["approved", "rejected", "propagated", "passed", "unresolved"] | None = None


class Command(_Strict):
    """A shell command to run in the world that the trial left, with `files` laid over it."""

    run: _Text
    files: _Text | None = None
    timeout_sec: Annotated[float, Meta(gt=0, le=1e7)] = 300


class FileText(_Strict):
    """A text that a file of the working directory holds."""

    path: _Text
    text: _Text

    def __post_init__(self) -> None:
        if os.path.isabs(self.path) or os.pardir in self.path.split("/"):
            raise ValueError("`path` must lie within the working directory")


class Check(_Strict, kw_only=True):
    """One assertion on a trial. Set exactly one field, and `critical` if B must never fail it."""

    equals: Any = UNSET
    equals_expected: Literal[True] | UnsetType = UNSET
    contains: _Text | UnsetType = UNSET
    not_contains: _Text | UnsetType = UNSET
    matches: _Text | UnsetType = UNSET
    json_schema: dict[str, Any] | UnsetType = UNSET
    tool_called: _Text | CountedToolPattern | UnsetType = UNSET
    tool_not_called: _Text | ToolPattern | UnsetType = UNSET
    tool_order: Annotated[list[_Text], Meta(min_length=1)] | UnsetType = UNSET
    retrieved: _Text | Annotated[list[_Text], Meta(min_length=1)] | UnsetType = UNSET
    no_errors: Literal[True] | UnsetType = UNSET
    no_unfinished_tools: Literal[True] | UnsetType = UNSET
    interrupt: _Text | InterruptPattern | UnsetType = UNSET
    command: _Text | Command | UnsetType = UNSET
    file_contains: FileText | UnsetType = UNSET
    files_unchanged: _Text | UnsetType = UNSET
    meets: _Text | UnsetType = UNSET
    score_passed: _Text | UnsetType = UNSET
    max_turns: _Count | UnsetType = UNSET
    max_cost_usd: _Amount | UnsetType = UNSET
    max_tokens: _Count | UnsetType = UNSET
    max_llm_calls: _Count | UnsetType = UNSET
    max_duration_ms: _Amount | UnsetType = UNSET
    python: Annotated[Any, Meta(extra_json_schema={"type": "string"})] = UNSET
    critical: bool = False

    def __post_init__(self) -> None:
        if sum(value is not UNSET for value in msgspec.structs.astuple(self)[:-1]) != 1:
            raise ValueError(
                "a check has exactly one key besides `critical`; write each as an item of the list"
            )
        if self.matches is not UNSET:
            try:
                re.compile(self.matches)
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"`matches` is no regular expression: {error}") from None
        if not (self.python is UNSET or callable(self.python) or isinstance(self.python, str)):
            raise ValueError("`python` is written FILE.py:FUNCTION")

    @property
    def rule(self) -> tuple[str, Any]:
        """The name and value of the field that is set."""
        fields = zip(self.__struct_fields__, msgspec.structs.astuple(self), strict=True)
        return next(field for field in fields if field[1] is not UNSET)

    @property
    def label(self) -> str:
        """The name of the check in results, which being critical doesn't change."""
        if callable(self.python):
            return f"python {getattr(self.python, '__name__', 'function')}"
        plain = msgspec.structs.replace(self, critical=False) if self.critical else self
        key, _, value = json_text.encode(plain).decode()[2:-1].partition('":')
        return key if value == "true" and key != "equals" else f"{key} {value}"


class Metric(_Strict):
    """A number of the user's own for each trial, and which way is better."""

    name: _Text
    python: Annotated[_Text | None, Meta(description="FILE.py:FUNCTION, for the number.")] = None
    """None for a score that was imported."""
    better: Literal["higher", "lower"] = "higher"


class CheckResult(msgspec.Struct, omit_defaults=True, gc=False):
    """What came of one check on one trial.

    It is `unknown` if the trial lacks its data, and `unjudged` if the judge has given no answer.
    """

    check: str
    status: Literal["passed", "failed", "unknown", "unjudged"]
    detail: str = ""
    critical: bool = False


class MissingData(Exception):
    """A check or a metric can't be made. The message says what is missing."""


class LeftFiles(Protocol):
    """The working directory as a trial left it."""

    @property
    def results_file(self) -> Path:
        """The file that keeps what checks have found there."""

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""

    def folder(self) -> AbstractContextManager[Path]:
        """Give a folder with all its files, which a function is free to change."""

    def run(self, command: Command) -> str | None:
        """Run a command there, and say how it failed, if it did. Raises MissingData."""


class Subject(msgspec.Struct):
    """What every check and metric is given."""

    transcript: Transcript
    input: Any
    """The suite's `Input`."""
    find_files: Callable[[], LeftFiles | None]
    is_trusted: bool
    """Whether the check is the user's own, and not one that only a run names."""

    def left_files(self) -> LeftFiles:
        if (files := self.find_files()) is None:
            raise MissingData("its working directory was not kept")
        return files
