"""Python's hash seed, which orders a set. Both sides of a pair of trials must have the same."""

import os
import zlib

VARIABLE = "PYTHONHASHSEED"
FORKED_SEEDS = 8
"""A fork keeps its host's seed, so each seed costs a process that holds the agent's libraries."""


def trial_seed(input_id: str, number: int) -> dict[str, str]:
    """Return the variable for the programs that a trial starts, unless the user has set it."""
    return _unless_set(zlib.crc32(f"{input_id} {number}".encode(errors="replace")) or 1)


def host_seed(number: int) -> dict[str, str]:
    """Return the variable for the host that forks the trials of this number."""
    return _unless_set(1 + (number - 1) % FORKED_SEEDS)


def _unless_set(seed: int) -> dict[str, str]:
    return {} if os.environ.get(VARIABLE, "").isdecimal() else {VARIABLE: str(seed)}
