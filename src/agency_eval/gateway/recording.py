"""Turning the model calls of one trial into events, with the tool calls that they show."""

import itertools
from datetime import UTC, datetime
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.limits import MAX_LINE_BYTES, MEGABYTE
from agency_eval.gateway.history import History, Prompt, as_message
from agency_eval.traces.events import FROM_GATEWAY
from agency_eval.traces.scope import TOP_THREAD
from agency_eval.traces.writer import new_id
from agency_eval.wire.calls import ModelReply, ModelRequest
from agency_eval.wire.messages import Called, Returned

FAILED_CALL = "promptFailure"
"""The type of the event for a request that got no reply."""
_MAX_EVENT_BYTES = MAX_LINE_BYTES - MEGABYTE
_LEFT_OUT = "[too large to record]"


class _Requested(msgspec.Struct):
    """A model's request for a tool, whose result has not been sent to it yet."""

    call: Called
    at: datetime


class Recorder:
    def __init__(self) -> None:
        self._events: list[dict[str, Any]] = []
        """The data of each event, with its `spanId`."""
        self._history = History()
        self._requested: list[_Requested] = []

    def add_request(self, request: ModelRequest, endpoint: str) -> dict[str, Any]:
        """Record the results of tools in a request. Return the call's event, for `add_reply`.

        The event has its place from now, so that messages are numbered in the order of the log.
        """
        prompt = self._history.add(request.messages)
        if self._requested:
            self._add_results(prompt)
        return self._add(
            new_id(),
            type=FAILED_CALL,
            endpoint=endpoint,
            model=request.model,
            messages=list(map(as_message, prompt.new)),
            history=prompt.ranges,
            tools=self._history.add_tools(request.tools),
        )

    def add_reply(self, event: dict[str, Any], reply: ModelReply, fields: dict[str, Any]) -> None:
        """Complete a call's event with these fields, and note the tools that the reply asks for."""
        event |= {key: value for key, value in fields.items() if key != "messages"}
        event["timestamp"] = now = datetime.now(UTC)
        self._requested += [_Requested(call, now) for call in reply.tool_calls]
        for entry in reply.entries:
            if isinstance(entry, Returned):  # The service ran this tool itself.
                self._add_result(entry, entry.name)

    def finished_events(self) -> list[dict[str, Any]]:
        """Return the events. One that is too large for a statelog loses its texts."""
        for event in self._events:
            if len(json_text.encode(event)) > _MAX_EVENT_BYTES:
                for key in event.keys() & ("output", "message"):
                    event[key] = _LEFT_OUT
                if "messages" in event:
                    roles = (message["role"] for message in event["messages"])
                    event["messages"] = [{"role": role, "content": _LEFT_OUT} for role in roles]
        return self._events

    def _add_results(self, prompt: Prompt) -> None:
        # The last results may repeat earlier ones word for word, and so not be new.
        said = (e for e in reversed(prompt.entries) if getattr(e, "role", None) != "system")
        last = list(itertools.takewhile(lambda entry: isinstance(entry, Returned), said))
        fresh = {id(entry) for entry in last}
        results = [entry for entry in prompt.new if id(entry) not in fresh] + last[::-1]
        names = {entry.id: entry.name for entry in prompt.entries if isinstance(entry, Called)}
        for result in results:
            if isinstance(result, Returned):
                self._add_result(result, result.name or names.get(result.id))

    def _add_result(self, result: Returned, name: str | None) -> None:
        """Record a tool's call, if the model asked for it in this trial."""
        by_id = (asked for asked in self._requested if result.id and asked.call.id == result.id)
        # Gemini and Ollama give no ids, and some frameworks put in their own.
        by_name = (asked for asked in self._requested if asked.call.name == name)
        asked = next(itertools.chain(by_id, by_name), None)
        if asked is None:
            return
        self._requested.remove(asked)
        span_id, tool = new_id(), asked.call.name
        self._add(
            span_id, type="toolCallStart", toolName=tool, args=asked.call.args, timestamp=asked.at
        )
        if result.is_error:
            message = json_text.as_text(result.content)
            self._add(span_id, type="error", errorType="toolError", message=message)
        else:
            took = (datetime.now(UTC) - asked.at).total_seconds()
            self._add(
                span_id, type="toolCall", toolName=tool, output=result.content, timeTaken=1e3 * took
            )

    def _add(self, span_id: str, **data: Any) -> dict[str, Any]:
        event = {"timestamp": datetime.now(UTC), "threadId": TOP_THREAD, "source": FROM_GATEWAY}
        event |= data | {"spanId": span_id}
        self._events.append(event)
        return event
