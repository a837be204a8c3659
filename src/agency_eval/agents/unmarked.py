"""Finding the functions of a Python agent whose calls no trace would show."""

import re
import sys
from collections.abc import Iterable

from agency_eval.agents.preloading import is_users_own

_DEFINITION = re.compile(rb"^[ \t]*(?:async +)?def +([A-Za-z]\w*)", re.M)
_RECORDS_ITS_MODEL = re.compile(rb"\bllm_call\b|\binstrument(_\w+)?[(=]|\bInstrumentation")


def possible_tools(modules: Iterable[str]) -> set[str]:
    """Name the public functions in the user's own modules among these.

    There are none if that code records its model's calls, as those show each request for a tool.
    """
    names: set[str] = set()
    for module in modules:
        file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
        if not (isinstance(file, str) and is_users_own(file)) or module.startswith("agency_eval"):
            continue
        try:
            with open(file, "rb") as source:
                code = source.read()
        except OSError:
            continue
        if _RECORDS_ITS_MODEL.search(code):
            return set()
        names.update(name.decode() for name in _DEFINITION.findall(code))
    return names
