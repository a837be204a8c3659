"""`python -m benchmarks [NAME...]` prints one table. The `local_*` ones run only if named."""

import importlib
import sys

from benchmarks.harness import print_table

USUAL = [
    "recording",
    "extracting",
    "running",
    "cluster",
    "replay",
    "labels",
    "trials",
    "comparing",
    "showing",
    "calls",
    "peers",
    "checking",
    "reporting",
    "importing",
    "commands",
]

print_table(*(importlib.import_module(f"benchmarks.{name}").rows for name in sys.argv[1:] or USUAL))
