from pathlib import Path

from agency_eval import compare, estimate, judge, overview
from tests.support.files import write
from tests.support.runs import suite

AGENT = """
import os

def main(task, side):
    with open({log!r}, "a") as log:
        log.write(side + task + "\\n")
    if (side, task) == ("b", "two") and os.path.exists({outage!r}):
        raise OSError("the service is down")
    return "good"
"""


def test_retry_failed_runs_only_the_failed_trials_again(cli, linked):
    log, outage = linked / "log", write(linked / "outage", "")
    write("agent.py", AGENT.format(log=str(log), outage=str(outage)))
    suite("one", "two", goal=None, checks=[{"contains": "good", "critical": True}])
    sides = {"params": {"side": "b"}, "baseline_params": {"side": "a"}}
    first = compare("agent.py", "suite.json", run_id="c", fail_if="worse", **sides)
    assert first.spend.extra_trials
    outage.unlink()
    log.write_text("")
    assert cli("compare", "--resume", "c").returncode == 1
    assert estimate(compare, run_id="c", retry_failed=True).trials == 1
    assert cli("compare", "--resume", "c", "--retry-failed").returncode == 0
    assert log.read_text() == "btwo\n"
    assert overview("c-b").pass_rate == 1
    assert judge("c-a", "c-b", fail_if="worse").gate.passed
    assert not list(Path("runs/c-b").rglob("error.txt"))
