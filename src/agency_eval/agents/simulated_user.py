"""A model that plays the user of a conversation."""

import asyncio
import re
import time
from collections import defaultdict
from typing import Any

import msgspec

from agency_eval.agents.conversation import UserMessage
from agency_eval.core import json_text
from agency_eval.core.digests import json_digest
from agency_eval.core.secrets import without_secrets
from agency_eval.models.protocol import CallError, Message, Request, StopError, Usage
from agency_eval.models.session import Call, Session
from agency_eval.models.thinking import after_thinking
from agency_eval.records import fields

_END = "[END]"
# The mark as models really write it, in any letter case, emphasised, quoted or escaped.
_WRAPPING = r"[*_`~\"'“”]*"
_END_AS_WRITTEN = re.compile(
    rf"(?:{_WRAPPING}(?<![^\W_])(?:\\?[\[<])+ ?{_WRAPPING}(?i:end( of (the )?conversation)?)"
    rf"{_WRAPPING} ?(?:\\?[\]>])+{_WRAPPING}|\[END\]|^\W*END\W*$)[.!]?"
)
_ROLE = f"""\
You play a person who is talking to an AI assistant. You are the user, never the assistant.

Rules:
1. Write only your next message, in a sentence or two, as a real person would type it.
2. Follow your instructions below. Give a detail when it is needed or asked for, and invent none.
3. When you have what you came for, or it is clear that you can't get it, reply with only {_END}.

Your instructions:
"""
_OPENING = "Hello! How can I help you?"
_IS_OVER = (
    "\n\n(Step out of your role. Going by your instructions, has the assistant now done all that "
    'you want from it? Answer only "Yes" or "No".)'
)


class SimulatedUser:
    """Writes the user's messages. Ask it with its session open."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.shares = False
        """Whether equal conversations get equal messages even without the cache."""
        self._written: dict[bytes, UserMessage] = {}
        self._writing: dict[bytes, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def next_message(
        self, instructions: str, messages: list[dict[str, Any]], trial: int
    ) -> UserMessage:
        """Write the next message, or end the conversation. A failure is returned as its `error`.

        Equal conversations get equal messages within a trial's number, so the two sides of a
        comparison meet the same user for as long as they answer alike.
        """
        if not self.shares:
            return await self._write(instructions, messages, trial)
        key = json_digest([instructions, messages, trial])
        async with self._writing[key]:
            if key in self._written:
                return msgspec.structs.replace(self._written[key], cost_usd=0, duration_ms=0)
            message = await self._write(instructions, messages, trial)
            if message.error is None:
                self._written[key] = message
            return message

    async def _write(
        self, instructions: str, messages: list[dict[str, Any]], trial: int
    ) -> UserMessage:
        request, usage, started = _request(instructions, messages), Usage(), time.perf_counter()
        has_spoken = any(message["role"] == "user" for message in messages)
        try:
            if has_spoken and await self._is_satisfied(request, usage):
                message = UserMessage()
            else:
                call = Call(request, lambda text: _parse(text, has_spoken), trial, usage=usage)
                message = await self.session.send(call)
        except (CallError, StopError) as error:
            return UserMessage(error=f"the simulated user failed: {error}")
        message.cost_usd = usage.cost_usd
        message.duration_ms = 1000 * (time.perf_counter() - started)
        return message

    async def _is_satisfied(self, request: Request, usage: Usage) -> bool:
        """Ask a model that gives probabilities outright, as a small one never writes the mark."""
        if not self.session.abilities.choose:
            return False
        asked = Request(
            system=request.system, history=request.history, user=request.user + _IS_OVER
        )
        call = Call(asked, _says_yes, choices=("Yes", "No"), usage=usage)
        return await self.session.send(call)


def _request(instructions: str, messages: list[dict[str, Any]]) -> Request:
    """Turn the conversation around, with only what a user would see: no prompt and no tool."""
    turns = [Message("user", _OPENING)] if not _starts_with_the_agent(messages) else []
    for message in messages:
        text = without_secrets(json_text.well_formed(fields.message_text(message.get("content"))))
        if message["role"] == "assistant" and (text or message is messages[-1]):
            turns.append(Message("user", text.strip() or "(no reply)"))
        elif message["role"] == "user" and text:
            turns.append(Message("assistant", text))
    system = _ROLE + json_text.well_formed(instructions)
    return Request(system=system, history=tuple(turns[:-1]), user=turns[-1].content)


def _starts_with_the_agent(messages: list[dict[str, Any]]) -> bool:
    roles = (message["role"] for message in messages if message.get("content"))
    return next((role for role in roles if role in ("user", "assistant")), None) == "assistant"


def _parse(reply: str, has_spoken: bool) -> UserMessage:
    said = after_thinking(reply)
    rest, marks = _END_AS_WRITTEN.subn("", said)
    if marks and not any(map(str.isalnum, rest)):  # What is left only dressed the mark.
        rest = ""
    # A leading dash would be an option to an agent that is a command.
    text = re.sub(r"^[\s-]+", "", rest).strip()
    if not text and not (has_spoken and marks):
        raise ValueError("it holds no message")
    return UserMessage(text or None, is_last=marks > 0)


def _says_yes(reply: str) -> bool:
    log_probabilities = json_text.decode_as(reply, dict[str, float])
    return log_probabilities["Yes"] > log_probabilities["No"]
