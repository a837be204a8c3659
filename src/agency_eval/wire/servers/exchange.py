"""What an agent's server is asked and what it replies, in one form for every protocol."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.core.media import Media
from agency_eval.records.fields import message_text
from agency_eval.wire.calls import Fault, ModelReply, Usage
from agency_eval.wire.messages import Called, Returned, Said
from agency_eval.wire.parts import files_in

_THINKING_IN_TEXT = re.compile(r"\s*<(think|thinking)>.*?</\1>\s*", re.S)


class Asked(msgspec.Struct, frozen=True):
    """One turn of a conversation, as a server is to be sent it."""

    conversation: str
    """An id that all the turns of a trial share."""
    messages: list[dict[str, Any]]
    """All so far, in OpenAI's form. The last is the user's."""
    params: dict[str, Any] = {}
    """Fields that the user adds to the request."""
    open_task: str | None = None
    """As the last reply gave it."""

    @property
    def latest(self) -> str:
        return message_text(self.messages[-1].get("content"))

    @property
    def files(self) -> list[Media]:
        """Those that the latest message holds."""
        return files_in(self.messages[-1].get("content"))

    def messages_with(
        self, text_type: str, part_of: Callable[[Media], Any]
    ) -> list[dict[str, Any]]:
        """Return the messages, with a protocol's own parts in each that holds a file."""
        messages = []
        for message in self.messages:
            content = message.get("content")
            if parts := list(map(part_of, files_in(content))):
                content = [{"type": text_type, "text": message_text(content)}, *parts]
            messages.append(message | {"content": content} if parts else message)
        return messages

    def message_id(self, position: int) -> str:
        return f"{self.conversation}-{position}"

    @property
    def turn_id(self) -> str:
        return self.message_id(len(self.messages) - 1)


class AgentReply(msgspec.Struct, kw_only=True):
    """All that a server reported of one turn."""

    answer: Any = UNSET
    steps: list[ModelReply] = []
    """Each call of a model, with the results of the tools that it asked for."""
    state: Any = UNSET
    """The value that the run ended with, in a protocol that has one."""
    fault: Fault | None = None
    is_whole: bool = False
    """Whether it came to its end. A stream that just stops did not."""
    shows_calls: bool = True
    """Whether a reply without tool calls means that none was made."""
    open_task: str | None = None
    """The id of a task that waits for the user's next message, which must name it."""


def final_text(steps: list[ModelReply]) -> Any:
    """Return the last thing that was said, or UNSET. Earlier remarks are no part of the answer."""
    for step in reversed(steps):
        texts: list[str] = []
        for entry in reversed(step.entries):
            if isinstance(entry, Said) and entry.role == "assistant":
                texts.append(entry.text or "")
            elif texts and not isinstance(entry, Said):
                break
        said = _after_thinking("".join(reversed(texts)))
        if said.strip():
            return said
    return UNSET


def remark_in(step: ModelReply, answer: Any) -> str:
    """Return what a step says on the way to the answer, which the user sees too."""
    said = _after_thinking(step.text or "")
    return (said.removesuffix(answer) if isinstance(answer, str) else said).strip()


def _after_thinking(said: str) -> str:
    thinking = _THINKING_IN_TEXT.match(said)
    return said[thinking.end() :] if thinking else said


def add_result(steps: list[ModelReply], result: Returned) -> None:
    """Add a tool's result to the step that called it, or else to a step of its own."""
    for step in reversed(steps):
        if any(is_result_of(call, result) for call in step.tool_calls):
            step.entries.append(result)
            return
    if result.name:
        steps.append(ModelReply(entries=[Called(result.id, result.name, None), result]))


def is_result_of(call: Called, result: Returned) -> bool:
    return call.id == result.id if call.id and result.id else call.name == result.name


def spread_usage(steps: list[ModelReply], totals: list[tuple[str | None, Usage]]) -> None:
    """Share each model's total among the steps, for a server that reports only totals."""
    steps += [ModelReply() for _ in range(len(totals) - len(steps))]
    for first, (model, total) in enumerate(totals):
        sharers = steps[first :: len(totals)]
        for position, step in enumerate(sharers):
            shares = {
                field: (tokens + position) // len(sharers)
                for field, tokens in msgspec.structs.asdict(total).items()
            }
            step.model, step.usage = model, Usage(**shares)


def since_asked(messages: list[dict[str, Any]], asked: str) -> list[dict[str, Any]]:
    """Return the messages of this turn, from a list that may begin with the earlier ones."""
    users = {
        position: message_text(message.get("content"))
        for position, message in enumerate(messages)
        if (message.get("role") or message.get("type")) in ("user", "human")
    }
    same = [position for position, said in users.items() if said == asked]
    wrapped = [position for position, said in users.items() if asked in said]
    return messages[max(same or wrapped, default=-1) + 1 :]
