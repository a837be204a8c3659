import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import distributed
import pytest

from agency_eval import InputError, ScriptedModel, compare, run
from tests.conftest import AGENCY_EVAL
from tests.support.cluster import Cluster
from tests.support.files import is_gone, read, wait_until, write
from tests.support.runs import commit_all


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers(2, WHOSE="worker's")
        yield cluster


@pytest.fixture
def own(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def suite(*tasks, **fields):
    return write(
        "suite.json", [{"id": task, "task": task, "goal": "g", **fields} for task in tasks]
    )


def record(run_id, input_id):
    return read(f"runs/{run_id}/inputs/{input_id}/agent/eval-record.json")


def timeless(value):
    if isinstance(value, dict):
        return {
            key: timeless(item)
            for key, item in value.items()
            if not key.lower().endswith(("ms", "spanid", "traceid"))
        }
    return list(map(timeless, value)) if isinstance(value, list) else value


def test_records_equal_a_local_runs(steady):
    write("bot/words.py", "WORD = 'hi'")
    write("seed/in.txt", "seeded")
    write(
        "bot/agent.py",
        """
import time
from agency_eval import statelog
from words import WORD
def main(task):
    if task == "slow": time.sleep(99)
    open("out.txt", "w").write(task)
    echo = statelog.tool(name="echo")(lambda x: x)
    return echo([WORD, open("in.txt").read(), 1 / (task != "bad")])
""",
    )
    inputs = suite("a", "bad", "slow", files="seed", timeoutSec=2)
    here, there = (
        run("bot/agent.py", inputs, run_id="l"),
        run("bot/agent.py", inputs, run_id="c", cluster=steady.address),
    )
    assert here.inputs == there.inputs
    assert there.ok_count == 1
    for input_id in ("a", "bad", "slow"):
        assert timeless(record("l", input_id)) == timeless(record("c", input_id))
    assert Path("runs/c/inputs/a/workdir/out.txt").read_text() == "a"


def test_keys_and_the_callers_environment_stay_home(steady, monkeypatch):
    monkeypatch.setenv("WHOSE", "caller's")
    for name in ("bot/.env", "bot/prod.env", "seed/.env", "seed/kept"):
        write(name, "KEY=1")
    os.symlink(".env", "bot/alias")
    write(
        "bot/agent.py",
        (
            "import os; print(os.environ['WHOSE'], os.listdir(os.path.dirname(__file__)), "
            "sorted(os.listdir()))"
        ),
    )
    command = f"{shlex.quote(sys.executable)} {os.path.abspath('bot/agent.py')} {{task}}"
    run(agent_cmd=command, inputs=suite("a", files="seed"), run_id="c", cluster=steady.address)
    assert record("c", "a")["evalOutputs"][0]["value"] == "worker's ['agent.py'] ['.git', 'kept']"


def blocking_agent():
    """Notes its process id in started/, then waits for the file `go`."""
    os.mkdir("started")
    return write(
        "bot/agent.py",
        """
import os, time
def main(task):
    open(f"started/{task}-{os.getpid()}", "w").write(str(os.getpid()))
    while task.startswith("w") and not os.path.exists("started/go"): time.sleep(0.01)
    return task
""",
    )


def start(cluster, *tasks):
    args = (
        "run",
        "--agent",
        blocking_agent(),
        "--inputs",
        suite(*tasks),
        "--run-id",
        "c",
        "--link",
        "started",
        "--cluster",
        cluster.address,
    )
    return subprocess.Popen(
        [*AGENCY_EVAL, *args], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def started(pattern="w*"):
    return [path for path in Path("started").glob(pattern) if path.read_text()]


@pytest.mark.parametrize(("blow", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_leaves_the_cluster_clean_and_resumes(steady, blow, code):
    job = start(steady, "a", "w1", "w2", "w3")
    wait_until(lambda: len(started()) == 2)
    job.send_signal(blow)
    assert job.communicate()[1].count("Traceback") == 0
    assert job.returncode == code
    wait_until(lambda: all(map(is_gone, started())))
    wait_until(lambda: not list(steady.folder.glob("*/*/*/agency-eval-*")))
    with distributed.Client(steady.address) as client:
        assert "agency-eval" not in str(client.run(lambda dask_worker: list(dask_worker.plugins)))
    write("started/go", "")
    assert run(run_id="c", resume=True, cluster=steady.address).ok_count == 4
    assert len(started("a-*")) == 1


def test_a_lost_workers_input_runs_again_on_a_late_joiner_but_only_once(own):
    own.add_workers(1)
    job = start(own, "a", "w1", "b")
    for attempt in (1, 2):
        wait_until(lambda attempt=attempt: len(started()) == attempt)
        own.workers[-1].kill()
        own.add_workers(1)
    assert job.communicate()[0].startswith("Run c completed: 2/3 inputs ok")
    assert len(started()) == 2
    assert "worker was lost" in read("runs/c/summary.json")["inputs"][1]["errorMessage"]


def test_with_one_worker_killed_every_input_has_one_result(own):
    own.add_workers(2)
    job = start(own, "a", "b", "w1", "w2", "c", "d")
    wait_until(lambda: len(started()) == 2)
    own.workers[0].kill()
    wait_until(lambda: any(map(is_gone, started())))
    write("started/go", "")
    assert job.communicate()[0].startswith("Run c completed: 6/6")
    assert len(os.listdir("runs/c/inputs")) == 6
    assert len(started("*")) == 7


def test_a_worker_with_another_version_is_named_before_anything_runs(own):
    write("site/agency_eval-0.0.1.dist-info/METADATA", "Name: agency-eval\nVersion: 0.0.1\n")
    own.add_workers(1, PYTHONPATH=os.path.abspath("site"))
    with pytest.raises(InputError, match=r"worker tcp://127\.0\.0\.1.* has agency-eval 0\.0\.1"):
        run(blocking_agent(), suite("a"), cluster=own.address)
    assert not os.path.exists("runs")


def test_an_unreachable_scheduler(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = cli(
            "run",
            "--agent",
            blocking_agent(),
            "--goal",
            "g",
            "--cluster",
            f"tcp://127.0.0.1:{unused.getsockname()[1]}",
        )
    assert done.returncode == 2
    assert done.stderr.removeprefix("Working.\n").count("\n") == 1
    assert "no Dask scheduler answers" in done.stderr


def test_trials_on_a_cluster(steady):
    write(
        "bot/agent.py", "import os\ndef main(task):\n    open('left', 'w')\n    return os.getpid()"
    )
    summary = run("bot/agent.py", suite("a", "b"), run_id="c", trials=3, cluster=steady.address)
    records = [read(Path("runs/c", row.eval_record_path)) for row in summary.trials]
    assert len({stored["evalOutputs"][0]["value"] for stored in records}) == 6
    assert all(Path("runs/c", row.workdir_path, "left").exists() for row in summary.trials)


def test_a_simulated_user_is_played_at_home_for_trials_on_a_cluster(steady):
    write("agent.py", "def main(messages): return open('notes.txt').read() + str(len(messages))")
    write("notes.txt", "turn ")
    model = ScriptedModel(lambda request: f"I heard {request.user}")
    inputs = suite("a", "b", user={"instructions": "Repeat.", "maxTurns": 2})
    run("agent.py", inputs, run_id="c", cluster=steady.address, user_model=model)
    said = [turn["content"] for turn in record("c", "b")["turns"]]
    assert said == ["b", "turn 1", "I heard turn 1", "turn 3"]


def test_a_run_leaves_nothing_on_the_scheduler(steady):
    write("agent.py", "def main(messages): return 'hello'")
    inputs = suite("a", "b", user={"instructions": "Repeat.", "maxTurns": 2})
    run("agent.py", inputs, cluster=steady.address, user_model=ScriptedModel(["again"]))

    def kept(dask_scheduler):
        queues = dask_scheduler.extensions["queues"]
        tables = dask_scheduler.task_metadata, dask_scheduler.plugins, dask_scheduler.worker_plugins
        return [
            name for table in (*tables, queues.queues, queues.client_refcount) for name in table
        ]

    with distributed.Client(steady.address) as client:
        wait_until(lambda: "agency-eval" not in str(client.run_on_scheduler(kept)))
    assert "AttributeError" not in (steady.folder / "scheduler/log").read_text()


def test_a_comparison_with_a_revision_runs_on_a_cluster(steady):
    write("agent.py", "main = lambda task: 'right'")
    commit_all()
    write("agent.py", "main = lambda task: 'wrong' if task == 'b' else 'right'")
    inputs = suite("a", "b", goal=None, checks=[{"contains": "right"}])
    verdict = compare("agent.py", inputs, baseline="main", cluster=steady.address)
    assert "it broke b, which A passed 5 times of 5" in verdict.decision.text


def test_setups_agent_files_and_hidden_tests_work_on_a_cluster(steady):
    write("AGENTS.md", "old")
    write("word", "built")
    write("seed/a", "")
    write("hidden/test.sh", "grep 'old built seeded' said")
    write("agent.sh", "echo $(cat AGENTS.md) $(cat $(dirname $0)/made) $(cat seed) | tee said")
    checks = [{"command": {"run": "git log && sh test.sh", "files": "hidden"}, "critical": True}]
    inputs = suite("a", goal=None, files="seed", checks=checks, setup={"run": "echo seeded > seed"})
    commit_all()
    write("AGENTS.md", "new")
    options = {"baseline": "main", "setup": "cp word made", "agent_files": "AGENTS.md"}
    verdict = compare(
        agent_cmd="sh agent.sh {task}", inputs=inputs, cluster=steady.address, run_id="c", **options
    )
    assert record("c-b", "a")["evalOutputs"][0]["value"] == "new built seeded"
    assert verdict.decision.outcome == "worse"
