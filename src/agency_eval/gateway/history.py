"""Storing each message of a trial's requests once, however often it is sent again."""

from collections import Counter
from typing import Any

import msgspec

from agency_eval.core.digests import json_digest
from agency_eval.wire.messages import Called, Entry, Said, read_messages


class Prompt(msgspec.Struct):
    """The messages of one request."""

    entries: list[Entry]
    new: list[Entry]
    """Those that no earlier request held."""
    ranges: list[list[int]]
    """All of them in order, as `[start, stop)` of the numbers that they got when they were new."""


class History:
    def __init__(self) -> None:
        self._entries_of: dict[bytes, list[tuple[bytes, Entry]]] = {}
        self._numbers: dict[tuple[bytes, int], int] = {}
        self._definitions: dict[str, bytes] = {}

    def add(self, messages: list[Any]) -> Prompt:
        prompt = Prompt([], [], [])
        repeats: Counter[bytes] = Counter()
        for message in messages:
            for digest, entry in self._read(message):
                repeats[digest] += 1
                key = (digest, repeats[digest])
                if key not in self._numbers:
                    self._numbers[key] = len(self._numbers)
                    prompt.new.append(entry)
                prompt.entries.append(entry)
                _extend(prompt.ranges, self._numbers[key])
        return prompt

    def add_tools(self, tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return each tool's definition if it is new or has changed, or else only its name."""
        listed = []
        for tool in tools:
            name, digest = str(tool.get("name")), json_digest(tool)
            listed.append({"name": name} if self._definitions.get(name) == digest else tool)
            self._definitions[name] = digest
        return listed

    def _read(self, message: Any) -> list[tuple[bytes, Entry]]:
        """Read a message once. Its entries are the same even if a mark for the cache has moved."""
        digest = json_digest(message)
        if digest not in self._entries_of:
            entries = read_messages([message], warns=False)
            self._entries_of[digest] = [
                (json_digest(as_message(entry)), entry) for entry in entries
            ]
        return self._entries_of[digest]


def as_message(entry: Entry) -> dict[str, Any]:
    """Return an entry as a statelog holds it."""
    if isinstance(entry, Said):
        return {"role": entry.role, "content": entry.text}
    if isinstance(entry, Called):
        call = {"id": entry.id, "name": entry.name, "arguments": entry.args}
        return {"role": "assistant", "toolCalls": [call]}
    return {"role": "tool", "toolCallId": entry.id, "name": entry.name, "content": entry.content}


def _extend(ranges: list[list[int]], number: int) -> None:
    if ranges and ranges[-1][1] == number:
        ranges[-1][1] += 1
    else:
        ranges.append([number, number + 1])
