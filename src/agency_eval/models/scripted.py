"""A judge for testing a set-up without a model. It is never chosen for you."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agency_eval.core import json_text
from agency_eval.models.protocol import Choices, Reply, Request

ScriptedReply = str | Mapping[str, Any] | Exception


class ScriptedModel:
    """A judge that replies as it is told to.

    Args:
        script: A function of the request, or a list that repeats. Each reply is text, a mapping
            to send as JSON, or an exception to raise.
        name: What results call this judge.

    Example:
        ScriptedModel([{"explanation": "Both do.", "winner": "tie", "confidence": 80}])
    """

    sees: tuple[str, ...] = ("image", "pdf")

    def __init__(
        self,
        script: Callable[[Request], ScriptedReply] | Sequence[ScriptedReply],
        name: str = "scripted",
    ) -> None:
        self.name = name
        self.requests: list[Request] = []
        if callable(script):
            self._next_reply = script
        else:
            lines = itertools.cycle(script)
            self._next_reply = lambda _request: next(lines)

    async def reply(self, request: Request) -> Reply:
        self.requests.append(request)
        line = self._next_reply(request)
        if isinstance(line, Exception):
            raise line
        return Reply(line if isinstance(line, str) else json_text.encode(line).decode(), 0, 0, 0.0)


class ScriptedChoiceModel(ScriptedModel):
    """A scripted judge that gives probabilities, as the local model does.

    Args:
        probabilities: Takes the request and its choices, and returns a probability above zero
            for each choice, in their order. It may return an exception to raise.
        sentence: How each explanation goes on from its opening words.
        name: What results call this judge.

    Example:
        ScriptedChoiceModel(lambda request, choices: [1 / len(choices)] * len(choices))
    """

    sees = ()

    def __init__(
        self,
        probabilities: Callable[[Request, tuple[str, ...]], Sequence[float] | Exception],
        sentence: str = "the script says so.",
        name: str = "scripted",
    ) -> None:
        super().__init__([sentence], name)
        self._probabilities = probabilities

    async def choose(self, request: Request, choices: tuple[str, ...]) -> Choices:
        self.requests.append(request)
        given = self._probabilities(request, choices)
        if isinstance(given, Exception):
            raise given
        return Choices(dict(zip(choices, map(math.log, given), strict=True)), 0)
