"""Refusing a check on calls that the trace can't show, and saying what would show them."""

import re

from msgspec import UNSET

from agency_eval.checks.check import MissingData
from agency_eval.core import json_text
from agency_eval.core.messages import listed
from agency_eval.records.record import GatewayTotals
from agency_eval.records.steps import LlmCall
from agency_eval.records.transcript import Transcript


def require_trace(transcript: Transcript) -> None:
    """Raise MissingData if the trace is empty or partly unread."""
    if transcript.unread_cause:
        raise MissingData(transcript.unread_cause)
    if not transcript.is_traced:
        raise MissingData(f"the agent's calls were not traced{_remedy(transcript)}")


def require_tools(transcript: Transcript, *tools: str) -> None:
    """Raise MissingData unless every call of these tools would be in the trace."""
    require_trace(transcript)
    if transcript.may_hide_calls_of(*tools):
        raise MissingData(
            "the record doesn't hold the model's tool requests, and its trace is gone"
        )
    for tool in tools:
        is_unmarked = tool in (transcript.record.unmarked_functions or ())
        if (is_unmarked or _is_asked_for_in_words(transcript, tool)) and not transcript.has_run(
            tool
        ):
            raise MissingData(f"calls of {tool} are not recorded; mark it with @statelog.tool")


def missing_usage(transcript: Transcript, what: str) -> MissingData:
    """Return the error for a trial whose cost or count of tokens is unknown."""
    if transcript.unread_cause:
        return MissingData(transcript.unread_cause)
    calls = [event for event in transcript.record.events if event.get("kind") == "llm"]
    if not calls:
        return MissingData(f"no {what} was recorded{_remedy(transcript)}")
    problem = f"no {what} was recorded, or only for some calls"
    if not transcript.record.gateway:
        return MissingData(problem)
    if transcript.tokens is None:
        return MissingData(
            "a reply gave no usage; read each stream to its end, with stream_options.include_usage"
        )
    model = next(call.get("model") for call in calls if call.get("costUsd") is None)
    return MissingData(f"{model} has no known price; pass --price {model}=IN,OUT")


def _remedy(transcript: Transcript) -> str:
    return remedy_for_no_calls(transcript.record.gateway or None)


def remedy_for_no_calls(gateway: GatewayTotals | None) -> str:
    """Return the end of a sentence that says no call was seen, which is empty with no remedy."""
    if not gateway or gateway.calls:
        return ""
    if gateway.other_hosts:
        return f"; pass --model-host if its model is at {listed(gateway.other_hosts)}"
    return "; it may need --model-host, or Node 24 to obey HTTPS_PROXY"


def _is_asked_for_in_words(transcript: Transcript, tool: str) -> bool:
    """Say whether the model called for a tool that it wasn't offered, in its text or its code."""
    record = transcript.record
    offered = {name for event in record.events for name in event.get("tools", ())}
    if not record.gateway or tool in offered:
        return False
    name = re.escape(tool)
    codes = (json_text.as_text(c.args) for c in transcript.tool_calls if c.args is not UNSET)
    if any(re.search(rf"\btools\.\w*{name}\(", code) for code in codes):  # As Codex does.
        return True
    if offered or transcript.tool_calls or record.calls_hidden is False:
        return False
    said = (step.output or "" for step in transcript.steps if isinstance(step, LlmCall))
    return any(re.search(rf"\b{name}\b", text) for text in said)  # As in a ReAct prompt.
