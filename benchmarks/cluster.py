"""`run --cluster`, with the scheduler and its workers on this machine."""

from benchmarks import inputs
from benchmarks.harness import Row
from benchmarks.running import run
from tests.support.cluster import Cluster

SLEEPERS = 100


def rows(folder):
    sleepy, instant = inputs.sleepy_agent(folder), inputs.instant_agent(folder)
    with Cluster(folder / "cluster") as cluster:
        flags = "--cluster", cluster.address
        cluster.add_workers(1)
        one = run(folder, sleepy, SLEEPERS, *flags).seconds
        cluster.add_workers(3)
        four = run(folder, sleepy, SLEEPERS, *flags).seconds
        measured = f"{four:.1f} s, {one / four:.2f} times as fast"
        yield Row(
            f"{SLEEPERS} inputs of 1 s on four workers",
            measured,
            f"one: {one:.0f} s",
            "3.5 times",
            one / four >= 3.5,
        )
        some = run(folder, instant, 1000, *flags)
        before = sum(cluster.scheduler.cpu_times()[:2])
        many = run(folder, instant, 10_000, *flags)
        scheduler_ms = (sum(cluster.scheduler.cpu_times()[:2]) - before) / 10
    is_flat = many.peak_mb < 1.25 * some.peak_mb
    yield Row(
        "The caller's memory, 10,000 instant inputs",
        f"{many.peak_mb:.0f} MB",
        f"1,000: {some.peak_mb:.0f} MB",
        "flat",
        is_flat,
    )
    yield Row(
        "CPU an input on a cluster",
        f"scheduler {scheduler_ms:.1f} ms, caller {many.cpu_seconds / 10:.1f} ms",
    )
