"""The options that say what a trial's world is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agency_eval.core.files import StrPath
from agency_eval.core.options import Heading, Options, option, path_option


@dataclass(frozen=True, kw_only=True)
class WorldOptions(Options):
    heading = Heading.WORLD
    setup: str | None = option(
        None,
        "Run this once for each version, in its files. Its trials start from the result.",
        metavar="COMMAND",
    )
    serve: str | None = option(
        None,
        "Start each version's service with this. {port} here and in --agent-url is a free port.",
        metavar="COMMAND",
    )
    agent_files: Sequence[str] = option(
        (),
        "A part of the agent, as AGENTS.md is. Each side's own is laid into an input's files.",
        metavar="PATH",
    )
    harness: Sequence[str] = option(
        (), "Give both sides this file or folder as it is today.", metavar="PATH"
    )
    link: Sequence[str] = option(
        (), "Give all trials this real file or folder, which they can change.", metavar="PATH"
    )
    isolation: Literal["mount", "copy"] | None = option(
        None, "How each trial gets its own files.", default_text="mount where that works"
    )
    cwd: StrPath | None = path_option(
        None, "Let all trials work in this real folder, with no isolation.", "DIR"
    )
