"""The protocols that an agent's server may speak, and telling which one a reply is in."""

from collections.abc import Callable
from typing import Any, Protocol

from agency_eval.wire.servers import a2a, adk, ag_ui, ai_sdk, langgraph, model_apis
from agency_eval.wire.servers.exchange import AgentReply, Asked
from agency_eval.wire.streams import StreamEvent


class Reader(Protocol):
    """The reader of one protocol, which is a module of this folder. Neither raises an error."""

    def is_reply(self, event: StreamEvent) -> bool:
        """Say whether a body, or an event of a stream, can only be of this protocol."""

    def read_reply(self, events: list[StreamEvent], asked: str) -> AgentReply:
        """Read a reply as far as it goes. `asked` is the user's latest message."""


READERS: tuple[Reader, ...] = (ag_ui, ai_sdk, langgraph, adk, a2a, model_apis)

REQUEST_WRITERS: dict[str, Callable[[Asked], dict[str, Any]]] = {
    "chat": model_apis.write_chat_request,
    "responses": model_apis.write_responses_request,
    "ai-sdk": ai_sdk.write_request,
    "ag-ui": ag_ui.write_request,
    "langgraph": langgraph.write_request,
    "adk": adk.write_request,
    "a2a": a2a.write_request,
    "a2a-0.3": a2a.write_old_request,
}


def reader_of(events: list[StreamEvent]) -> Reader | None:
    return next((reader for event in events for reader in READERS if reader.is_reply(event)), None)
