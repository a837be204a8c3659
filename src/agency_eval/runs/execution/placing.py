"""Keeping the trials that share replies on one worker, whose gateway they then have in common."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping


class Placement:
    """The workers of the trials that are under way, for all of a job's versions."""

    def __init__(self) -> None:
        self._worker_of: dict[str, str] = {}
        self._trials_of: Counter[str] = Counter()
        self._load: Counter[str] = Counter()

    @contextlib.contextmanager
    def placed(self, key: str, threads: Mapping[str, int]) -> Iterator[str]:
        """Choose the worker that has the key's other trials, or else the least busy one."""
        worker = self._worker_of.get(key, "")
        if worker not in threads:
            worker = min(threads, key=lambda each: self._load[each] / threads[each])
        self._worker_of[key] = worker
        self._trials_of[key] += 1
        self._load[worker] += 1
        try:
            yield worker
        finally:
            self._load[worker] -= 1
            self._trials_of[key] -= 1
            if not self._trials_of[key]:
                del self._trials_of[key], self._worker_of[key]
