"""Finding the functions of a Python agent whose calls no trace would show."""

import sys
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from agency_eval.agents.preloading import is_users_own


def possible_tools(modules: Iterable[str]) -> set[str]:
    """Name the public functions and methods in the user's own modules among these."""
    names: set[str] = set()
    for module in modules:
        members = getattr(sys.modules.get(module), "__dict__", {})
        file = members.get("__file__")
        if isinstance(file, str) and is_users_own(file) and not module.startswith("agency_eval"):
            names.update(_callables(members, module))
    return {name for name in names if not name.startswith("_")}


def _callables(members: dict[str, Any], module: str) -> Iterator[str]:
    for name, value in members.items():
        kind = type(value)  # Not isinstance, which would wake a lazy proxy.
        if issubclass(kind, type):
            if vars(value).get("__module__") == module:
                yield from (key for key, item in vars(value).items() if _is_a_method(item))
        elif kind is FunctionType:
            if value.__module__ == module:
                yield name
        elif kind.__module__ != "builtins":  # A framework's decorator makes an object of a tool.
            yield name


def _is_a_method(value: Any) -> bool:
    return type(value) in (FunctionType, staticmethod, classmethod)
