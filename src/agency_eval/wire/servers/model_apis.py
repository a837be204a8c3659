"""An agent's server that speaks a model's API, such as OpenAI's chat or Responses."""

from typing import Any

from msgspec import UNSET

from agency_eval.core.media import Media
from agency_eval.records.fields import member
from agency_eval.wire.apis import api_of
from agency_eval.wire.calls import objects
from agency_eval.wire.servers.exchange import AgentReply, Asked, final_text
from agency_eval.wire.streams import StreamEvent

_OPENINGS = ("response.created", "message_start")


def write_chat_request(asked: Asked) -> dict[str, Any]:
    return {"model": "agent", **asked.params, "messages": asked.messages}


def write_responses_request(asked: Asked) -> dict[str, Any]:
    messages = asked.messages_with("input_text", _responses_part)
    return {"model": "agent", **asked.params, "input": messages}


def _responses_part(media: Media) -> dict[str, Any]:
    if media.kind == "image":
        return {"type": "input_image", "image_url": media.data_url}
    return {"type": "input_file", "filename": media.plain_name, "file_data": media.data_url}


def is_reply(event: StreamEvent) -> bool:
    return api_of([event]) is not None


def read_reply(events: list[StreamEvent], asked: str) -> AgentReply:
    api = api_of(events)
    assert api
    steps = [api.read_reply(part) for part in _model_calls(events)]
    has_calls = any(step.tool_calls for step in steps)
    answer = final_text(steps)
    return AgentReply(
        answer="" if answer is UNSET and not has_calls else answer,
        steps=steps if has_calls or any(step.usage for step in steps) else [],
        fault=next((step.fault for step in steps if step.fault), None),
        is_whole=steps[-1].is_whole,
        shows_calls=has_calls,  # Such a server mostly keeps its own tools to itself.
    )


def _model_calls(events: list[StreamEvent]) -> list[list[StreamEvent]]:
    """Split a stream in which a server relays several calls of its model, one after another."""
    calls: list[list[StreamEvent]] = [[]]
    has_opened = has_finished = False
    for event in events:
        choice = next(objects(member(event.data, "choices")), {})
        is_first_choice = not choice.get("index")
        is_opening = member(event.data, "type") in _OPENINGS
        says_more = any(member(choice.get("delta"), field) for field in ("content", "tool_calls"))
        if (is_opening and has_opened) or (has_finished and is_first_choice and says_more):
            calls.append([])
            has_finished = False
        calls[-1].append(event)
        has_opened = has_opened or is_opening
        has_finished = has_finished or (is_first_choice and bool(choice.get("finish_reason")))
    return calls
