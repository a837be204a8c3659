"""The log of what a trial did, as data, and the line that a judge reads for each entry.

Text is only ever made from entries. The report draws the same entries, and reads no line back.
"""

import re
from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec.structs import replace

from agency_eval.core import json_text
from agency_eval.judges.shortening import Field, Kind, Line
from agency_eval.records.record import Change

LONGEST_NAME = 200
_CALL_ENDINGS = {"unfinished": "never finished", "requested": "no result recorded"}

Shorten = Callable[[Kind | None, str], str]
"""Gives what is shown of a field of this kind. One of no kind is never cut."""


class _Entry(msgspec.Struct, kw_only=True, tag_field="kind", omit_defaults=True, gc=False):
    times: int = 1
    """How often it came in a row, where the log had no room for each."""


class TurnEntry(_Entry, tag="turn"):
    """What the user or the agent said."""

    role: Literal["user", "assistant"]
    text: str

    def line(self) -> Line:
        speaker = "User: " if self.role == "user" else "Agent: "
        return speaker, Field("turn", as_json(self.text))

    def shortened(self, shorten: Shorten) -> "TurnEntry":
        return replace(self, text=shorten("turn", self.text))


class CallEntry(_Entry, tag="call"):
    """A call of a tool. Its arguments, and its result or error, are JSON."""

    name: str
    arguments: str
    state: Literal["requested", "unfinished", "succeeded", "failed"]
    result: str = ""

    def line(self) -> Line:
        start = "Call ", _quoted_if_odd(self.name), " ", Field("arguments", self.arguments)
        if self.state == "succeeded":
            return *start, " -> ", Field("result", self.result)
        if self.state == "failed":
            return *start, " -> FAILED: ", Field("result", self.result)
        return *start, f" -> {_CALL_ENDINGS[self.state]}"

    def shortened(self, shorten: Shorten) -> "CallEntry":
        return replace(
            self,
            name=shorten(None, self.name[:LONGEST_NAME]),
            arguments=shorten("arguments", self.arguments),
            result=shorten("result", self.result),
        )


class RetrievalEntry(_Entry, tag="retrieval"):
    """A search for documents. Its query and each of its documents is JSON."""

    query: str
    documents: list[str]

    def line(self) -> Line:
        pieces: list[str | Field] = [
            "Documents retrieved for ",
            Field("arguments", self.query),
            ":",
        ]
        for document in self.documents:
            pieces += ["\n    ", Field("source", document)]
        return tuple(pieces) if self.documents else (*pieces, " none")

    def shortened(self, shorten: Shorten) -> "RetrievalEntry":
        documents = [shorten("source", document) for document in self.documents]
        return replace(self, query=shorten("arguments", self.query), documents=documents)


class ContextEntry(_Entry, tag="context"):
    """A text that the agent gave its model, as JSON."""

    text: str

    def line(self) -> Line:
        return "The agent's model was given: ", Field("source", self.text)

    def shortened(self, shorten: Shorten) -> "ContextEntry":
        return replace(self, text=shorten("source", self.text))


class FileEntry(_Entry, tag="file"):
    """A file that the trial changed."""

    path: str
    change: Change
    diff: str | None = None
    mark: str | None = None
    """Stands for the file if it is an image, a PDF, a sound or a video."""

    def line(self) -> Line:
        heading = f"File {self.change}: {_quoted_if_odd(self.path)}"
        if self.mark:
            return (f"{heading} {self.mark}",)
        if self.diff is None:
            return (f"{heading} (content not shown)",)
        # It is indented, so that nothing within it can pass for another entry.
        return heading, Field("diff", "\n    ".join(["", *self.diff.splitlines()]))

    def shortened(self, shorten: Shorten) -> "FileEntry":
        path = shorten(None, self.path[:LONGEST_NAME])
        return replace(self, path=path, diff=self.diff and shorten("diff", self.diff))


class NoteEntry(_Entry, tag="note"):
    """A remark, such as that no tool was called."""

    text: str

    def line(self) -> Line:
        return (self.text,)

    def shortened(self, shorten: Shorten) -> "NoteEntry":
        return replace(self, text=shorten(None, self.text))


LogEntry = TurnEntry | CallEntry | RetrievalEntry | ContextEntry | FileEntry | NoteEntry


def as_json(value: object) -> str:
    """Write a value on one line, so that nothing within it can pass for another entry."""
    return json_text.encode(value).decode()


def _quoted_if_odd(name: str) -> str:
    is_plain = re.fullmatch(rf"[\w./@+-]{{1,{LONGEST_NAME}}}", name)
    return name if is_plain else as_json(name[:LONGEST_NAME])
