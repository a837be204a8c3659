"""The user's side of a trial: a task, a history, a script, or a model that plays the user."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from agency_eval.agents.attachments import with_parts
from agency_eval.agents.protocol import NextTurn, TrialUnfinished
from agency_eval.core import json_text
from agency_eval.records import fields
from agency_eval.suites.inputs import Input


class UserMessage(msgspec.Struct, tag=True):
    """What the user says next."""

    text: Any = None
    """None if the user has nothing more to say."""
    is_last: bool = False
    error: str | None = None
    """Why a simulated user could not answer."""
    cost_usd: float | None = 0
    duration_ms: float = 0


AskUser = Callable[[list[dict[str, Any]]], UserMessage]
"""Gets a simulated user's next message, from the messages so far."""


class Conversation:
    """The messages of one trial. A plain task is a conversation of one turn."""

    def __init__(self, item: Input, ask_user: AskUser | None = None) -> None:
        self._item, self._ask_user = item, ask_user
        self.history: list[dict[str, Any]] = list(item.task) if isinstance(item.task, list) else []
        """The messages that the input gives as said before the trial."""
        self._script = list(item.turns)
        if self.history and self.history[-1]["role"] == "user":
            self._script.insert(0, self.history.pop()["content"])
        elif not self.history and item.task is not None:
            self._script.insert(0, item.task)
        self.messages = list(map(self._with_files, self.history))
        self._turns = 0
        self._is_over = False

    def next_message(self) -> UserMessage:
        """Get the user's next message. Raises TrialUnfinished if a simulated user fails."""
        role = self._item.user
        if self._script:
            message = UserMessage(self._script.pop(0))
        elif self._is_over or not (role and self._ask_user) or self._turns >= role.max_turns:
            message = UserMessage()
        elif (message := self._ask_user(self.messages)).error is not None:
            raise TrialUnfinished(message.error)
        if message.text is not None:
            self._turns += 1
            self._is_over = message.is_last
            is_object = isinstance(message.text, dict)
            content = json_text.as_text(message.text) if is_object else message.text
            content = with_parts(content, self._item.attachments, is_first=self._turns == 1)
            self.messages.append({"role": "user", "content": content})
        return message

    def _with_files(self, message: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(content := message.get("content"), list):
            return message
        return message | {"content": with_parts(content, self._item.attachments, is_first=False)}

    def turn(self, message: UserMessage, statelog: str) -> NextTurn:
        """Gather what the agent is given for the latest message."""
        has_parts = isinstance(message.text, list)
        latest = fields.message_text(self.messages[-1]["content"]) if has_parts else message.text
        names = {each.digest: each.name for each in self._item.attachments}
        return NextTurn(latest, self.messages, self._item.is_conversation, statelog, names)

    def add_reply(self, reply: Any) -> None:
        self.messages.append({"role": "assistant", "content": json_text.as_text(reply)})


def scripted_turns(item: Input) -> Iterator[NextTurn]:
    """Yield the turns that are known before the trial, without the agent's replies."""
    conversation = Conversation(item)
    while (message := conversation.next_message()).text is not None:
        yield conversation.turn(message, "")
