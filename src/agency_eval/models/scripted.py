"""A judge for testing a set-up without a model. It is never chosen for you."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agency_eval.core import json_text
from agency_eval.models.protocol import Reply, Request

Line = str | Mapping[str, Any] | Exception


class ScriptedModel:
    """Replies from a function of the request, or from a list that repeats.

    A line is the reply's text, a mapping to send as JSON, or an exception to raise.

    ScriptedModel([{"explanation": "Both do.", "winner": "tie", "confidence": 80}])
    """

    def __init__(
        self, script: Callable[[Request], Line] | Sequence[Line], name: str = "scripted"
    ) -> None:
        self.name = name
        self.requests: list[Request] = []
        if callable(script):
            self._next_line = script
        else:
            lines = itertools.cycle(script)
            self._next_line = lambda _request: next(lines)

    async def reply(self, request: Request) -> Reply:
        self.requests.append(request)
        line = self._next_line(request)
        if isinstance(line, Exception):
            raise line
        return Reply(line if isinstance(line, str) else json_text.encode(line).decode(), 0, 0, 0.0)
