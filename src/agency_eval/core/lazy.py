"""Public names that cost nothing to import until they are used."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def lazy_names(owner: str, by_module: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """A module-level `__getattr__` for `owner`. The keys are module paths within the package."""
    homes = {name: module for module, names in by_module.items() for name in names}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {owner!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"agency_eval.{homes[name]}"), name)

    return load
