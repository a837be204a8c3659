"""The options that say what the agent is."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from agency_eval.core.files import StrPath
from agency_eval.core.options import NO_PAIRS, Heading, Options, option, path_option

AgentProtocol = Literal[
    "chat", "responses", "ai-sdk", "ag-ui", "langgraph", "adk", "a2a", "a2a-0.3"
]


@dataclass(frozen=True)
class AgentOptions(Options):
    heading = Heading.AGENT
    agent: StrPath | None = path_option(
        None,
        "A Python agent; also MODULE:FUNCTION. The function is `main` unless it is named.",
        "FILE[:FUNCTION]",
    )
    _: KW_ONLY
    agent_cmd: str | None = option(
        None, 'Any program, as in "node agent.js {task}".', metavar="COMMAND"
    )
    agent_stdin: Literal["task", "messages"] | None = option(
        None,
        "Send the command the task, or all the messages as JSON, on standard input.",
        if_bare="task",
    )
    agent_url: str | None = option(
        None, "An HTTP endpoint, which is posted each turn.", metavar="URL"
    )
    agent_protocol: AgentProtocol | None = option(
        None,
        f"The request that it takes: {', '.join(get_args(AgentProtocol))}.",
        metavar="NAME",
        default_text="chat, which is OpenAI's",
    )
    agent_body: str | None = option(
        None, "Another body for it, with {task}, {messages} or {conversation}.", metavar="JSON"
    )
    agent_output: str | None = option(
        None, "Where the answer is in a reply of its own form, as in data.0.text.", metavar="PATH"
    )
    agent_events: Sequence[str] = option(
        (),
        "The kind of streamed event that holds the answer.",
        flag="--agent-event",
        metavar="KIND",
    )
    agent_join: Literal["add", "replace"] | None = option(
        None, "Whether those events add up, or each replaces the one before."
    )
    agent_end: str | None = option(
        None, "The kind of event without which its stream has broken off.", metavar="KIND"
    )
    agent_headers: Sequence[str] = option(
        (),
        "A header for it. $VARIABLE in the value is filled in, and never stored.",
        flag="--agent-header",
        metavar="'NAME: VALUE'",
    )
    params: Mapping[str, Any] = option(
        NO_PAIRS, "A keyword for the function, or {KEY} in the command or the body.", flag="--param"
    )
    fresh_imports: bool = option(
        False, "Start a new Python for each trial.", heading=Heading.RUNNING
    )
    shared_imports: bool = option(
        False,
        "Import a Python agent only once. Trials then share whatever it made on import.",
        heading=Heading.RUNNING,
    )
    revision: str | None = None
    """The git revision to take it from, in place of today's files. `--baseline` sets it."""
