"""A record's inputs and outputs: capping them, and finding them where a trace marked none."""

import bisect
import os

from msgspec import Raw

from agency_eval.core import json_text
from agency_eval.records import fields
from agency_eval.records.record import StatelogEvalValue
from agency_eval.traces.events import NULL, EventData

DEFAULT_MAX_VALUE_BYTES = 100_000

_Seen = tuple[Raw, str | None, int]

INFERRED_INPUT = (
    "no eval_value() in the trace, so the input is the first user message of the first LLM call. "
    "Call eval_value(input) in the agent to record the real one."
)
RETURNED_OUTPUT = (
    "no eval_output() in the trace, so the output is the agent's return value. "
    "Call eval_output(response) in the agent to choose what is judged."
)
INFERRED_OUTPUT = (
    "no eval_output() in the trace, so the output is the last LLM completion on the top-level "
    "thread. Call eval_output(response) in the agent to record what the user saw."
)
NO_OUTPUT = (
    "the agent produced no output. Return a value from it, or call eval_output(response) "
    "to record what should be judged."
)


def max_value_bytes() -> int:
    """Return the size past which a record truncates a value."""
    setting = os.environ.get("STATELOG_EVAL_MAX_VALUE_BYTES", "")
    return (setting.isdecimal() and int(setting)) or DEFAULT_MAX_VALUE_BYTES


def capped(entry: StatelogEvalValue, limit: int) -> StatelogEvalValue:
    """Truncate a value whose JSON is over `limit` bytes, and mark it so."""
    text = json_text.as_text(entry.value)
    size = len(json_text.encode(text) if isinstance(entry.value, str) else text.encode())
    if size <= limit:
        return entry
    suffix = f"…[truncated {size - limit} bytes]"
    lengths = range(1, min(len(text), limit) + 1)
    kept = bisect.bisect(lengths, limit, key=lambda n: len(json_text.encode(text[:n] + suffix)))
    return StatelogEvalValue(text[:kept] + suffix, entry.thread_id, entry.t_ms, truncated=True)


class Fallbacks:
    """Finds an unmarked input and output, keeping only the few events that could give them."""

    def __init__(self) -> None:
        self.top_thread: str | None = None
        self._first_prompt: _Seen | None = None
        self._first_top_prompt: _Seen | None = None
        self._last_top_completion: _Seen | None = None
        self._returned: _Seen | None = None
        self._agents_prompt: _Seen | None = None
        self._agents_completion: _Seen | None = None

    def see_thread(self, thread_id: str, parent_id: str | None) -> None:
        if self.top_thread is None and parent_id is None:
            self.top_thread = thread_id

    def see_completion(self, data: EventData, thread_id: str | None, t_ms: int) -> None:
        self._first_prompt = self._first_prompt or (data.messages, thread_id, t_ms)
        if self.top_thread is None or thread_id in (None, self.top_thread):
            self._first_top_prompt = self._first_top_prompt or (data.messages, thread_id, t_ms)
            self._last_top_completion = (data.completion, thread_id, t_ms)

    def see_details(self, data: EventData, thread_id: str | None, t_ms: int) -> None:
        """Keep the messages and the reply that a second report of the latest call adds."""
        if self.top_thread is None or thread_id in (None, self.top_thread):
            if self._first_top_prompt and not fields.items(self._first_top_prompt[0]):
                self._first_top_prompt = (data.messages, thread_id, t_ms)
            if data.completion != NULL:
                self._last_top_completion = (data.completion, thread_id, t_ms)

    def see_agent(self, data: EventData, thread_id: str | None, t_ms: int) -> None:
        """Keep an agent's own messages, which beat those of any call within it."""
        if fields.items(data.messages):
            self._agents_prompt = self._agents_prompt or (data.messages, thread_id, t_ms)
        if data.completion != NULL:
            self._agents_completion = (data.completion, thread_id, t_ms)

    def see_end(self, data: EventData, thread_id: str | None, t_ms: int) -> None:
        self._returned = (data.result, thread_id, t_ms)

    def inputs(self, warnings: list[str]) -> list[StatelogEvalValue]:
        if prompt := self._agents_prompt or self._first_top_prompt or self._first_prompt:
            for message in fields.items(prompt[0]):
                if fields.member(message, "role") == "user" and (
                    content := fields.message_text(message.get("content"))
                ):
                    warnings.append(INFERRED_INPUT)
                    return [StatelogEvalValue(content, *prompt[1:])]
        return []

    def outputs(self, warnings: list[str]) -> list[StatelogEvalValue]:
        if self._returned and (result := json_text.decode(self._returned[0])) is not None:
            warnings.append(RETURNED_OUTPUT)
            return [StatelogEvalValue(result, *self._returned[1:])]
        if last := self._agents_completion or self._last_top_completion:
            completion = json_text.decode(last[0])
            output = fields.text(completion) or fields.member(completion, "output")
            if output is not None and not fields.member(completion, "toolCalls"):
                warnings.append(INFERRED_OUTPUT)
                return [StatelogEvalValue(output, *last[1:])]
        warnings.append(NO_OUTPUT)
        return []
