"""The kinds of agent. To add one, write its file, and name it in `AnyAgent` and `_KINDS`."""

from collections.abc import Callable

from agency_eval.agents.command import CommandAgent, command_agent
from agency_eval.agents.function import FunctionAgent, function_agent
from agency_eval.agents.options import AgentOptions
from agency_eval.agents.protocol import Agent
from agency_eval.agents.url import URL_OPTIONS, UrlAgent, url_agent
from agency_eval.core.errors import InputError
from agency_eval.core.options import options_of

AnyAgent = FunctionAgent | CommandAgent | UrlAgent

# The option that names each kind, what makes it, and the options that only it takes.
_KINDS: dict[str, tuple[Callable[[AgentOptions], Agent], tuple[str, ...]]] = {
    "agent": (function_agent, ("fresh_imports", "shared_imports")),
    "agent_cmd": (command_agent, ("agent_stdin",)),
    "agent_url": (url_agent, URL_OPTIONS),
}
NAMING_OPTIONS = tuple(_KINDS)


def make_agent(options: AgentOptions) -> Agent:
    """Describe the agent that the options name. It loads and calls nothing."""
    named = [name for name in _KINDS if getattr(options, name) is not None]
    if len(named) != 1:
        raise InputError(
            "name the agent with one of --agent FILE[:FUNCTION], --agent-cmd COMMAND "
            "and --agent-url URL."
        )
    for kind, (_, own_options) in _KINDS.items():
        for option in own_options:
            # Every command is a fresh process, so --fresh-imports is true of it anyway.
            if kind != named[0] and option != "fresh_imports" and getattr(options, option):
                flag, needed = (options_of(AgentOptions)[name].flag for name in (option, kind))
                raise InputError(f"{flag} goes with {needed}. Drop it.")
    return _KINDS[named[0]][0](options)
