"""What every benchmark shares. A benchmark module has `def rows(folder) -> Iterator[Row]`."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("AGENCY_EVAL_SHARED", ROOT.parent / "shared")).resolve()
AGENCY_EVAL = [str(Path(sys.executable).with_name("agency")), "eval"]

# A child's peak memory starts from its parent's, so a small process starts the measured one.
_LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss,
      os.waitstatus_to_exitcode(status))
"""


@dataclass
class Row:
    what: str
    measured: str
    baseline: str = ""
    target: str = ""
    met: bool | None = None


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def measure(
    command: Sequence[object],
    *,
    repeats: int = 1,
    cwd: Path | None = None,
    env: dict[str, str] | None = None,
    exit_codes: Sequence[int] = (0,),
) -> Cost:
    """The fastest of `repeats` runs of a command, start-up included."""
    costs = []
    for _ in range(repeats):
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
            capture_output=True,
            text=True,
            cwd=cwd,
            env=os.environ | (env or {}),
            check=True,
        )
        seconds, cpu_seconds, peak, code = map(float, done.stdout.split())
        if code not in exit_codes:
            raise RuntimeError(f"{command} exited {code:.0f}: {done.stderr}")
        megabyte = 2**20 if sys.platform == "darwin" else 2**10
        costs.append(Cost(seconds, cpu_seconds, peak / megabyte))
    return min(costs, key=lambda cost: cost.seconds)


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def print_table(*benchmarks: Callable[[Path], Iterable[Row]]) -> None:
    """Run each benchmark in a scratch folder, and print its rows as Markdown as they come."""
    print("| What | Measured | Baseline | Target | Met |\n|---|---|---|---|---|")
    for rows in benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            for row in rows(Path(folder)):
                met = {True: "yes", False: "**no**", None: ""}[row.met]
                print(f"| {row.what} | {row.measured} | {row.baseline} | {row.target} | {met} |")
                sys.stdout.flush()


def at_most(what: str, ours: float, baseline: float, limit: float, unit: str, against: str) -> Row:
    """A row whose target is a ratio to a baseline from the same run."""
    measured = f"{ours:,.3g} {unit}, ratio {ours / baseline:.2f}"
    return Row(
        what, measured, f"{against}: {baseline:,.3g} {unit}", f"≤ {limit}", ours <= limit * baseline
    )


def python(code: str, *args: object) -> list[object]:
    return [sys.executable, "-c", code, *args]
