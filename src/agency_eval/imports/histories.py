"""Telling the conversation that an agent was given from what it did itself."""

from typing import Any

from agency_eval.core import json_text
from agency_eval.wire.messages import Called, Entry, Returned, Said


def split_history(sent: list[Entry]) -> tuple[list[dict[str, Any]], list[Entry]]:
    """Return the history before the user's last message, as a suite has it, and the rest.

    Calls after that message stay, as an agent sends its own back to its model. There is no history
    unless an assistant takes part in it.
    """
    last_asked = max((n for n, entry in enumerate(sent) if _is_from(entry, "user")), default=0)
    earlier = sent[:last_asked]
    if not any(isinstance(entry, Called) or _is_from(entry, "assistant") for entry in earlier):
        return [], sent
    messages: list[dict[str, Any]] = []
    for entry in earlier:
        _add_message(messages, entry)
    return messages, sent[last_asked:]


def _is_from(entry: Entry, role: str) -> bool:
    return isinstance(entry, Said) and entry.role == role


def _add_message(messages: list[dict[str, Any]], entry: Entry) -> None:
    match entry:
        case Said(role="user" | "assistant"):
            messages.append({"role": entry.role, "content": entry.text})
        case Called():
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            function = {"name": entry.name, "arguments": json_text.as_text(entry.args or {})}
            call = {"id": entry.id, "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
        case Returned():
            content = json_text.as_text(entry.content)
            messages.append({"role": "tool", "tool_call_id": entry.id, "content": content})
