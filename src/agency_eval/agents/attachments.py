"""Giving an input's attachments to an agent: as parts of its messages, or as files."""

import os
from pathlib import Path
from typing import Any

from agency_eval.agents.protocol import NextTurn, TrialUnfinished
from agency_eval.suites.attachments import Attachment
from agency_eval.wire.parts import chat_part, files_in

NAME = "attachments"
"""The keyword of a function, and the placeholder of a command or of a request's body."""


def with_parts(content: Any, attachments: list[Attachment], *, is_first: bool) -> Any:
    """Return a message's content with its files as parts. The task's go with the first message."""
    if isinstance(content, list):
        by_mark = {each.mark: each for each in attachments if each.place == "message"}
        content = [
            _part(by_mark[text]) if (text := _text_of(part)) in by_mark else part
            for part in content
        ]
    added = [_part(each) for each in attachments if is_first and each.place == "task"]
    if added and not isinstance(content, list):
        content = [{"type": "text", "text": content}]
    return [*content, *added] if added else content


def lay_out(turn: NextTurn) -> list[str]:
    """Write the files of a turn's message beside its statelog, and return their paths.

    The trial can read that folder, and nothing in it counts as a change that the agent made.
    """
    paths: list[str] = []
    for media in files_in(turn.messages[-1].get("content")):
        name = os.path.basename(turn.file_names.get(media.digest) or media.plain_name)
        path = Path(os.path.dirname(turn.statelog), NAME, media.digest[:12], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(media.data or b"")
        paths.append(str(path))
    return paths


def task_naming(task: Any, paths: list[str]) -> Any:
    """Add the paths of files to a task, for an agent that has no other place for them."""
    if not paths:
        return task
    if isinstance(task, dict):
        return {NAME: paths} | task
    return "\n".join([f"{task}\n", *(f"Attached file: {path}" for path in paths)]).lstrip()


def _text_of(part: Any) -> str:
    return str(part.get("text")) if isinstance(part, dict) else ""


def _part(attachment: Attachment) -> dict[str, Any]:
    if (media := attachment.read()).data is None:
        raise TrialUnfinished(f"its attachment {attachment.path} has changed, or is not here")
    return chat_part(media, attachment.name)
