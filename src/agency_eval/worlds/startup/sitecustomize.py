"""Leading an editable install to the world's copy, and noting any use of the real project.

Any Python that finds this folder on its path runs this as it starts, so it imports nothing of ours.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

SETTINGS = "world.json"


class _World:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._layer: str = settings["layer"]
        self._refused: str = settings["refused"]
        self._roots = tuple(f"{path}/" for path in settings["roots"])
        self._readable = tuple(f"{path}/" for path in settings["readable"])
        self._hidden = tuple(f"{path}/" for path in settings["hidden"])

    def is_fenced(self, real_path: str) -> bool:
        inside = f"{real_path}/"
        return inside.startswith(self._roots) and not inside.startswith(self._readable)

    def locate(self, path: str) -> str:
        real = os.path.realpath(path)
        return self._layer + real if self.is_fenced(real) else path

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Ask the finders that editable installs added, and take the copy of what they find."""
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec and spec.has_location and spec.origin:
                import importlib.util

                copy = self.locate(spec.origin)
                if copy != spec.origin:
                    return importlib.util.spec_from_file_location(name, copy)
            if spec:
                return spec
        return None

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Note a file that the fence refuses, as the agent may hide the error."""
        if event in ("open", "sqlite3.connect") and isinstance(arguments[0], (str, os.PathLike)):
            path = os.path.realpath(os.fsdecode(arguments[0]))
            is_writing = event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)
            is_missed = self.is_fenced(path) and not f"{path}/".startswith(self._hidden)
            if is_missed and (is_writing or os.path.isfile(path)):
                with open(self._refused, "wb") as file:
                    file.write(os.fsencode(path))


def _start() -> None:
    import importlib.machinery

    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    before = set(sys.modules)
    import json

    with open(os.path.join(here, SETTINGS), encoding="ascii") as file:
        world = _World(json.load(file))
    for name in set(sys.modules) - before:  # The agent may have a module of such a name.
        del sys.modules[name]
    sys.path[:] = [world.locate(folder) if folder else folder for folder in sys.path]
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder) + 1, world)
    sys.addaudithook(world.audit)
    # The environment may have a module of this name of its own.
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _start()
