"""Showing users' text to a judge, unchanged, inside delimiters that the text can't close."""

import hashlib
from collections.abc import Iterable

import msgspec

from agency_eval.core.json_text import well_formed

NO_RESPONSE = "The agent gave no response at all."


class Brief(msgspec.Struct, frozen=True):
    """What a response is measured against."""

    goal: str
    task: str | None = None
    expected: str | None = None


def tag_for(texts: Iterable[str | None]) -> str:
    """A mark that none of `texts` holds. It depends only on them, so requests can be cached."""
    joined = well_formed("\n".join(sorted(text or "" for text in texts)))
    tag = hashlib.sha256(joined.encode()).hexdigest()
    while tag[:6] in joined:
        tag = hashlib.sha256((tag + joined).encode()).hexdigest()
    return tag[:6]


def section(title: str, text: str | None, tag: str) -> str:
    if text is None:
        return f"# {title} [{tag}]: {NO_RESPONSE}"
    return f"# {title} [{tag}]:\n{well_formed(text)}\n[end {tag}]"


def brief_sections(brief: Brief, tag: str) -> list[str]:
    parts = {
        "Task": None if brief.task == brief.goal else brief.task,
        "Goal": brief.goal,
        "Expected answer": brief.expected,
    }
    return [section(title, text, tag) for title, text in parts.items() if text]


def user_message(instructions: str | None, *parts: str) -> str:
    rules = [f"Also follow these rules of ours:\n{instructions}"] if instructions else []
    return "\n\n".join([*rules, *parts])
