"""`python -m benchmarks [NAME...]` prints one table. `sampling` and `local_*` run only if named."""

import compileall
import importlib
import sys

from benchmarks.harness import ROOT, print_table

USUAL = [
    "recording",
    "extracting",
    "running",
    "cluster",
    "replay",
    "labels",
    "trials",
    "comparing",
    "gateway",
    "sharing",
    "showing",
    "calls",
    "peers",
    "checking",
    "reporting",
    "importing",
    "commands",
]

compileall.compile_dir(ROOT / "src", quiet=1)  # As pip does when it installs the package.
print_table(*(importlib.import_module(f"benchmarks.{name}").rows for name in sys.argv[1:] or USUAL))
