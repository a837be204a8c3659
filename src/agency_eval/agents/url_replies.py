"""Turning what an HTTP agent sent back into its response, or its failure."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from agency_eval.agents.outages import Outage
from agency_eval.agents.protocol import AgentFailed, Response
from agency_eval.agents.url_client import HttpReply
from agency_eval.core import json_text
from agency_eval.core.columns import value_at
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import without_secrets
from agency_eval.records.fields import member
from agency_eval.traces.events import error_event
from agency_eval.traces.scope import TOP_THREAD
from agency_eval.traces.writer import new_id
from agency_eval.wire import streams
from agency_eval.wire.calls import Fault, ModelReply, completion_of, fault_in
from agency_eval.wire.messages import Called, Returned
from agency_eval.wire.servers import unknown
from agency_eval.wire.servers.exchange import AgentReply, is_result_of, remark_in
from agency_eval.wire.servers.protocols import reader_of
from agency_eval.wire.servers.unknown import Selection, UnclearAnswer
from agency_eval.wire.streams import StreamEvent

_OVERLOAD = re.compile(
    r"\b(429|503|529)\b|rate.?limit|overload|resource.?exhausted|too.?many.?requests|throttl", re.I
)


def read_reply(sent: HttpReply, asked: str, selection: Selection, *, is_known: bool) -> AgentReply:
    """Read a reply in whichever protocol it is. `is_known` says that the request was in one."""
    events = list(streams.read_events(sent.content_type, sent.body))
    is_stream = streams.is_stream(sent.content_type) or sent.body.startswith((b"data:", b"event:"))
    reader = reader_of(events)
    reply = reader.read_reply(events, asked) if reader else AgentReply(shows_calls=False)
    if not reader:
        reply.fault = unknown.fault_among(events) if is_stream else _fault(events[0], selection)
    if not reader or selection.end:
        reply.is_whole = not is_stream or unknown.is_whole(events, selection.end)
    if reply.fault or not reply.is_whole or (reader and not selection.picks_the_answer):
        return reply
    if is_stream and unknown.leads_to(reply.answer, events, selection):
        return reply
    try:
        if reply.state is not UNSET and selection.path and not selection.kinds:
            reply.answer = _at_path(reply.state, selection)
        elif is_stream:
            reply.answer = unknown.selected_answer(events, selection)
        elif selection.path:
            reply.answer = _at_path(events[0].data, selection)
        elif not (is_known and isinstance(events[0].data, dict)):
            reply.answer = _as_it_stands(sent, events[0])
    except UnclearAnswer as unclear:
        raise AgentFailed(without_secrets(str(unclear))) from None
    if reply.answer is UNSET:
        raise _no_answer(sent, selection)
    return reply


def response_of(reply: AgentReply) -> Response:
    """Make the turn's response. One that failed keeps the calls that were made before that."""
    response = Response(
        events=[event for step in reply.steps for event in _events(step, reply.answer)],
        shows_calls=reply.shows_calls and reply.is_whole,
    )
    if reply.fault:
        response.lost = f"the reply holds an error: {_described(reply.fault)}"
        if _OVERLOAD.search(reply.fault.code):
            raise AgentFailed(response.lost, Outage(response.lost))
    elif not reply.is_whole:
        response.lost = "the reply broke off before its end"
    elif reply.answer is not None:
        response.value = reply.answer
    return response


def _fault(body: StreamEvent, selection: Selection) -> Fault | None:
    """Return the error in a whole body, unless the user's path takes it for the answer."""
    is_chosen = selection.path and selection.dotted_path.partition(".")[0] in ("", "error")
    return None if is_chosen and not member(body.data, "jsonrpc") else fault_in(body)


def _at_path(value: Any, selection: Selection) -> Any:
    return value_at(value, selection.dotted_path) if selection.dotted_path else value


def _as_it_stands(sent: HttpReply, body: StreamEvent) -> Any:
    answer = body.data if "json" in sent.content_type else sent.text
    return None if answer == "" else answer


def _no_answer(sent: HttpReply, selection: Selection) -> AgentFailed:
    if selection.kinds:
        return AgentFailed(
            f"the reply has no answer in the events {', '.join(selection.kinds)}: "
            f"{_excerpt(sent.text)}\nCheck --agent-event and --agent-output."
        )
    problem = f"has nothing at {selection.path}" if selection.path else "is in no known protocol"
    return AgentFailed(
        f"the reply {problem}: {_excerpt(sent.text)}\n"
        "Say where the answer is with --agent-output PATH."
    )


def _events(step: ModelReply, answer: Any) -> Iterator[dict[str, Any]]:
    """Yield a statelog's events for one call of a model, and for the tools that then ran."""
    if remark := remark_in(step, answer):
        yield {"type": "turn", "role": "assistant", "value": remark}
    model = step.model or ""
    yield completion_of(step, model, step.cost_usd(model))
    results = [entry for entry in step.entries if isinstance(entry, Returned)]
    for call in step.tool_calls:
        if result := next((each for each in results if is_result_of(call, each)), None):
            results.remove(result)
            yield from _tool_events(call, result)


def _tool_events(call: Called, result: Returned) -> Iterator[dict[str, Any]]:
    named = {"spanId": new_id(), "toolName": call.name, "args": call.args, "threadId": TOP_THREAD}
    yield {"type": "toolCallStart", **named}
    if result.is_error:
        yield error_event(json_text.as_text(result.content), "toolError") | named
    else:
        yield {"type": "toolCall", **named, "output": result.content}


def _described(fault: Fault) -> str:
    is_telling = fault.code not in ("", "error") and fault.code not in fault.message
    return _excerpt(f"{fault.code}: {fault.message}" if is_telling else fault.message)


def _excerpt(text: str) -> str:
    return one_line(without_secrets(text[:20_000]), 200)
