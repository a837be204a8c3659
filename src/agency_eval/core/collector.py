"""Spending less on Python's garbage collector, where it finds little to free."""

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_A_COLLECTION = 10_000


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pause garbage collection, which frees nothing in an import and takes a quarter of it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def fewer_collections() -> Iterator[None]:
    """Collect less often. By default the calls in flight set it off, for a sixth of their CPU."""
    usual = gc.get_threshold()[0]
    with contextlib.ExitStack() as stack:
        if 0 < usual < _OBJECTS_A_COLLECTION:
            gc.set_threshold(_OBJECTS_A_COLLECTION)
            stack.callback(gc.set_threshold, usual)
        yield
