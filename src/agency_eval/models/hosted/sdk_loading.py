"""Importing a vendor's SDK without the thousands of reply types that a judge never uses.

An SDK's `__init__.py` files re-export everything, and that is three quarters of its import. Here
such a file is read as an index, and a name is imported when it is first used. The SDK is loaded
under a name of its own, so a program that also imports it gets the usual module.
"""

import ast
import functools
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_PREFIX = "_agency_eval_sdk_"
_INDEXED_FOLDERS = ("types", "resources")


def load_sdk(name: str) -> Any:
    """Return the package `name`, whose public names are imported as they are used."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    return importlib.import_module(_PREFIX + name)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None, /) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        sdk, *folders = name.removeprefix(_PREFIX).split(".")
        if folders and folders[0] not in _INDEXED_FOLDERS:
            return None
        spec = PathFinder.find_spec(name, path) if folders else importlib.util.find_spec(sdk)
        if not (spec and spec.origin and spec.submodule_search_locations):
            return spec
        loader = _IndexLoader(name, spec.origin)
        return importlib.util.spec_from_file_location(name, spec.origin, loader=loader)


class _IndexLoader(SourceFileLoader):
    """Runs a package's `__init__.py` only for a name that it doesn't simply re-export."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(self._find, module)

    @functools.cached_property
    def _index(self) -> dict[str, tuple[str, str]]:
        """Map each re-exported name to its module, and its name there."""
        return {
            alias.asname or alias.name: ("." * line.level + line.module, alias.name)
            for line in ast.parse(self.get_data(self.path)).body
            if isinstance(line, ast.ImportFrom) and line.level and line.module
            for alias in line.names
        }

    def _find(self, package: ModuleType, name: str) -> object:
        if name in self._index:
            source, original = self._index[name]
            vars(package)[name] = getattr(importlib.import_module(source, self.name), original)
        elif name.startswith("__") and name != "__all__":  # Tools probe every module for these.
            raise AttributeError(name)
        elif importlib.util.find_spec(f"{self.name}.{name}"):
            return importlib.import_module(f"{self.name}.{name}")
        else:
            del vars(package)["__getattr__"]
            super().exec_module(package)
        return getattr(package, name)
