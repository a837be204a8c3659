"""Reading event fields whose type the log does not promise."""

from typing import Any

from msgspec import Raw

from agency_eval.core import json_text


def text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def number(value: Any) -> int | float | None:
    return value if type(value) in (int, float) and abs(value) < 1e100 else None


def member(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def items(raw: Raw) -> list[Any]:
    value = json_text.decode(raw)
    return value if isinstance(value, list) else []


def model_name(value: Any) -> str:
    """Agency writes the name with quotes inside the string."""
    name = text(value) or ""
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] == '"' else name


def message_text(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, list):
        return "".join(text(member(part, "text")) or "" for part in content)
    return text(content) or ""
