"""Importing an agent's libraries once, while the user's own modules are imported for each trial.

A first process imports the agent and reports what that loaded. The process that trials are forked
from then imports only the libraries. It is given up if they leave anything for trials to share.
"""

import contextlib
import importlib
import os
import random
import stat
import sys
import sysconfig
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

import agency_eval

_LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (sysconfig.get_path("stdlib"), os.path.dirname(agency_eval.__file__))
)
# These patch the standard library, and must do so before any other library is imported.
_PATCHERS = ("gevent.monkey", "eventlet")

_unseeded: weakref.WeakSet[random.Random] = weakref.WeakSet()


class Library(msgspec.Struct):
    """One module to import."""

    name: str
    file: str | None
    variables: dict[str, str]
    """Those that had been set, since the module before, by the time that it was imported."""


class ImportLog:
    """Notes each module that is imported from now on, with the variables that it could see."""

    def __init__(self) -> None:
        self._seen: dict[str, dict[str, str]] = {}
        self._variables = dict(os.environ)
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> None:
        changes = {}
        if path is None:  # The user's code can't run between the parts of one package.
            now = dict(os.environ)
            changes, self._variables = dict(now.items() - self._variables.items()), now
        self._seen.setdefault(name, {}).update(changes)

    def libraries_and_sources(self, own_package: str) -> tuple[list[Library], list[str]]:
        """Return the libraries in the order of their import, and the user's own files."""
        libraries, sources, variables = [], [], dict[str, str]()
        for name, changes in self._seen.items():
            variables |= changes
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if not isinstance(file, str):
                continue
            if is_users_own(file) or name.partition(".")[0] == own_package:
                sources.append(file)
            else:
                libraries.append(Library(name, file, variables))
                variables = {}
        return libraries, sources


def is_users_own(file: str) -> bool:
    """Say whether a file of code is the user's, and not Python's or an installed library's."""
    is_installed = "/site-packages/" in file or "/dist-packages/" in file
    return os.path.isabs(file) and not (is_installed or file.startswith(_LIBRARY_FOLDERS))


def preload(libraries: Sequence[Library]) -> bool:
    """Import the libraries, and say whether trials can still be forked from this process."""
    if any(library.name in _PATCHERS for library in libraries):
        return True
    files_before, modules_before = _open_files(), set(sys.modules)
    replaced: dict[str, str | None] = {}
    with _noting_unseeded_generators():
        for library in libraries:
            # Many read their settings on import, after the agent has loaded its .env file.
            for name, value in library.variables.items():
                if os.environ.get(name) != value:
                    replaced.setdefault(name, os.environ.get(name))
                    os.environ[name] = value
            with contextlib.suppress(Exception, SystemExit):  # Then each trial imports it.
                importlib.import_module(library.name)
    for name, before in replaced.items():
        os.environ.pop(name, None)
        os.environ.update({} if before is None else {name: before})
    expected = {library.name: library.file for library in libraries}
    for name in sys.modules.keys() - modules_before:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if isinstance(file, str) and (is_users_own(file) or file != expected.get(name, file)):
            return False
    return threading.active_count() == 1 and _open_files() <= files_before


def can_be_forked() -> bool:
    """Say whether this process has no other thread, and no file through which forks would write."""
    import fcntl

    for descriptor, _ in _open_files():
        is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        if is_file and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
            return False
    return threading.active_count() == 1


def reseed() -> None:
    """Give a forked trial the fresh random numbers that a new process would have."""
    for generator in _unseeded:
        generator.seed()
    # Python reseeds the functions of `random` by itself.
    for name in ("numpy.random", "torch.random"):
        if module := sys.modules.get(name):
            module.seed()


@contextlib.contextmanager
def _noting_unseeded_generators() -> Iterator[None]:
    usual = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        (_unseeded.add if a is None else _unseeded.discard)(self)
        usual(self, a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    try:
        yield
    finally:
        random.Random.seed = usual  # type: ignore[method-assign]


def _open_files() -> set[tuple[int, int]]:
    """Return the files, sockets and pipes that are open, as forks would share their positions."""
    found = set()
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if not stat.S_ISCHR((status := os.fstat(int(name))).st_mode):
                found.add((int(name), status.st_ino))
    return found
