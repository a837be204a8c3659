"""Joining the pieces of text, thinking and tool calls that a stream sends into steps."""

import msgspec

from agency_eval.core import json_text
from agency_eval.wire.calls import ModelReply, assistants_entries
from agency_eval.wire.messages import Called, Returned


class CallPieces(msgspec.Struct):
    name: str = ""
    arguments: list[str] = []
    result: Returned | None = None


class StepPieces(msgspec.Struct):
    texts: list[str] = []
    thinking: list[str] = []
    calls: dict[str, CallPieces] = {}

    def joined(self) -> ModelReply:
        entries = assistants_entries(["".join(self.texts)])
        for call_id, call in self.calls.items():
            arguments = json_text.structure_in("".join(call.arguments) or "{}")
            entries.append(Called(call_id, call.name, arguments))
        entries += [call.result for call in self.calls.values() if call.result]
        return ModelReply(entries=entries, thinking="".join(self.thinking))


class Pieces:
    """The steps of a stream so far. A step begins with its first piece."""

    def __init__(self) -> None:
        self._steps: list[StepPieces] = []
        self._is_step_open = False
        self._unanswered: dict[str, CallPieces] = {}

    @property
    def step(self) -> StepPieces:
        if not self._is_step_open:
            self._steps.append(StepPieces())
            self._is_step_open = True
        return self._steps[-1]

    def end_step(self) -> None:
        self._is_step_open = False

    def call(self, call_id: str, name: str | None = None) -> CallPieces:
        """Return the call of this id. Some models use an id again once its call is answered."""
        if call_id not in self._unanswered:
            if call_id in self.step.calls:
                self.end_step()
            self._unanswered[call_id] = self.step.calls[call_id] = CallPieces()
        call = self._unanswered[call_id]
        call.name = name or call.name
        return call

    def add_result(self, result: Returned) -> None:
        if call := self._unanswered.pop(result.id or "", None):
            call.result = result

    def joined(self) -> list[ModelReply]:
        return [step.joined() for step in self._steps]
