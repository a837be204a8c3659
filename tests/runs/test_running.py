import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from agency_eval import InputError, check, judge, report, run, score
from tests.conftest import AGENCY_EVAL
from tests.support.files import is_gone, read, wait_until, write
from tests.support.runs import PYTHON, output, stored, suite


def test_a_run_is_layout_c_with_relative_paths(cli):
    write("bot/helper.py", "shout = str.upper")
    write(
        "bot/agent.py",
        "from helper import shout\ndef main(task):\n    print('hi')\n    return shout(task)",
    )
    done = cli(
        "run", "--agent", "bot/agent.py", "--inputs", suite("a", "b"), "--run-id", "r", "--no-grade"
    )
    assert (
        done.stdout
        == "Run r completed: 2/2 inputs ok\nCost: none recorded\nSummary: runs/r/summary.json\n"
    )
    assert read("runs/r/summary.json")["inputs"][0] == {
        "inputId": "q0",
        "status": "success",
        "evalRecordPath": "inputs/q0/agent/eval-record.json",
        "statelogPath": "inputs/q0/agent/statelog.jsonl",
        "workdirPath": "inputs/q0/workdir",
    }
    assert read("runs/r/inputs/q0/input.json") == {"id": "q0", "task": "a", "goal": "g"}
    assert stored()["evalValues"][0]["value"] == "a"
    assert output("q1") == "B"
    assert stored()["warnings"] == []
    assert Path("runs/r/inputs/q0/agent/stdout.txt").read_text() == "hi\n"
    assert (
        "never overwritten"
        in cli("run", "--agent", "bot/agent.py", "--goal", "g", "--run-id", "r").stderr
    )


def test_an_async_function_in_a_package_that_marks_its_own_values():
    write("pkg/__init__.py", "WORD = 'marked'")
    write(
        "pkg/bot.py",
        """
from agency_eval import statelog
from . import WORD
async def answer(task):
    statelog.eval_value(task["q"])
    statelog.eval_output(WORD)
    return "returned"
""",
    )
    for run_id, reference in (("m", "pkg.bot:answer"), ("f", "pkg/bot.py:answer")):
        run(reference, suite({"q": 1}), run_id=run_id)
        assert [
            [entry["value"] for entry in stored(run_id=run_id)[key]]
            for key in ("evalValues", "evalOutputs")
        ] == [[1], ["marked"]]


def test_failures_stay_with_their_input(cli):
    write(
        "agent.py",
        """
import ctypes, os, subprocess, sys, time
from agency_eval import statelog
def main(task):
    statelog.llm_call("m", task, "partial")
    if task in ("hang", "daemon"):
        child = subprocess.Popen(["sleep", "99"], start_new_session=True)
        open("pids/" + task, "w").write(str(child.pid))
    if task == "raise": raise ValueError("東京 🚲 " + os.environ["MY_API_KEY"])
    if task == "exit": sys.exit(0)
    if task == "vanish": os._exit(0)
    if task == "segfault": ctypes.string_at(0)
    if task == "hang": time.sleep(99)
    return object() if task == "odd" else "fine"
""",
    )
    tasks = "raise", "exit", "vanish", "segfault", "hang", "odd", "daemon", "fine"
    env = {
        "LC_ALL": "C",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONUTF8": "0",
        "MY_API_KEY": "sk-0123456789abcdef",
    }
    done = cli(
        "run",
        "--agent",
        "agent.py",
        "--inputs",
        suite(*tasks),
        "--run-id",
        "r",
        "-n",
        "4",
        "--timeout",
        "3",
        "--link",
        write("pids/none", "").parent,
        env=env,
    )
    assert done.returncode == 0
    assert done.stdout.splitlines()[0] == "Run r completed: 2/8 inputs ok"
    assert r"1 x ValueError: \u6771\u4eac" in done.stdout
    causes = [
        "ValueError: 東京 🚲 [key removed]",
        "sys.exit(0)",
        "exited with code 0",
        "signal 11",
        "timed out after 3 s",
        "no JSON form",
    ]
    for number, cause in enumerate(causes):
        assert cause in Path(f"runs/r/inputs/q{number}/agent/error.txt").read_text(encoding="utf-8")
        assert stored(f"q{number}")["metrics"]["llmCalls"] == 1
    assert is_gone("pids/hang") and is_gone("pids/daemon")
    assert not any(b"sk-0123" in path.read_bytes() for path in Path("runs").rglob("*.*"))


def test_exit_codes_for_failures(cli):
    write("agent.py", "def main(task): raise KeyError(task)")
    args = "run", "--agent", "agent.py", "--inputs", suite("a", "a", "b")
    done = cli(*args)
    assert done.returncode == 3
    assert "2 x KeyError: 'a'" in done.stdout
    assert cli(*args, "--no-continue-on-error", "--run-id", "r").returncode == 2
    assert os.listdir("runs/r/inputs") == ["q0"]


def test_a_command_gets_the_task_in_one_argument_and_no_shell():
    write("agent.py", "import sys; print(sys.argv[1:]); print('noise', file=sys.stderr)")
    task = "a b; $(touch x) 'q' {task} agent.py"
    run(
        agent_cmd=f"{PYTHON} agent.py --ask={{task}} 'two words'",
        inputs=suite(task, {"n": 1}),
        run_id="r",
    )
    assert [output(), output("q1")] == [
        str([f"--ask={task}", "two words"]),
        str(['--ask={"n":1}', "two words"]),
    ]
    assert Path("runs/r/inputs/q0/agent/stderr.txt").read_text() == "noise\n"


@pytest.mark.parametrize("call", ["work()", "with statelog.trace('own.jsonl'): work()"])
def test_a_script_that_uses_the_library_is_recorded_by_it(call):
    write(
        "agent.py",
        (
            "from agency_eval import statelog\ndef work(): "
            f"statelog.eval_output('marked')\n{call}\nprint('printed')"
        ),
    )
    run(agent_cmd=f"{PYTHON} agent.py {{task}}", inputs=suite("a"), run_id="r")
    assert stored()["evalValues"][0]["value"] == "a"
    assert output() == "marked"


def test_agency_is_told_where_to_log_and_its_failure_object_is_a_failure():
    write(
        "agency.py",
        """
import json, os, sys
config = json.loads(os.environ["AGENCY_CONFIG_OVERRIDES"])
assert config["observability"] and config["log"]["host"] == ""
failure = {"__type": "resultType", "success": False, "error": "HTTP 400"}
result = failure if sys.argv[1] == "b" else "done"
data = {"type": "agentEnd", "result": result, "timestamp": "2026-01-01T00:00:00.000Z"}
line = json.dumps({"trace_id": "own", "data": data})
open(config["log"]["logFile"], "a").write(line + "\\n{torn")
""",
    )
    summary = run(agent_cmd=f"{PYTHON} agency.py {{task}}", inputs=suite("a", "b"), run_id="r")
    assert [row.error_message for row in summary.inputs] == [None, "HTTP 400"]
    assert stored()["traceId"] == "own"
    assert output() == "done"


def test_awkward_ids_get_safe_folders_and_are_kept(model):
    ids = ["billing/refund", "..", "CON", "Q1", "q1", "東京", "x" * 300]
    write("suite.json", [{"id": i, "task": i, "goal": "g"} for i in ids])
    write("agent.py", "main = str")
    run("agent.py", "suite.json", run_id="r")
    assert len({name.casefold() for name in os.listdir("runs/r/inputs")} - {"con"}) == len(ids)
    assert [item.input_id for item in judge("runs/r", "runs/r", judge=model).per_input] == ids


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--agent", r"C:\my work\bot.py:answer"], r"C:\my work\bot.py: no such file"),
        (["--agent", "agent.py:mian"], "Did you mean 'main'"),
        (["--agent", "agent.py:idle"], "one argument"),
        (["--agent", "broken.py"], "broken.py, line 2"),
        (["--agent", "main.agency"], "not supported"),
        (["--agent-cmd", "echo hello"], "{task}"),
        (["--agent-cmd", "no-such-program {task}"], "not a program"),
        (["--agent", "agent.py", "--strict"], "not supported"),
        (["--agent", "agent.py", "--graders", "g.ts"], "not supported"),
        (["--agent", "agent.py", "--run-id", ".."], "--run-id"),
        (["--agent", "agent.py", "-n", "0"], "--parallel"),
        (["--agent", "agent.py", "--resume", "never"], "no run to resume"),
        ([], "name the agent"),
    ],
)
def test_bad_usage_exits_2_and_makes_no_run(cli, args, complaint):
    write("agent.py", "def main(task): ...\ndef idle(): ...")
    write("broken.py", "\nimport no_such_module")
    done = cli("run", "--goal", "g", *args)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert not os.path.exists("runs")
    assert complaint in done.stderr


def logging_agent(body):
    """An agent that notes each start in notes/starts.log, which needs a link."""
    write("notes/starts.log", "")
    return write(
        "bot/agent.py",
        f"""
import os, time
HERE = "notes"
def main(task):
    open(HERE + "/starts.log", "a").write(task + "\\n")
    {body}
    return task
""",
    )


def starts():
    return Path("notes/starts.log").read_text().split()


def start(*args):
    return subprocess.Popen(
        [*AGENCY_EVAL, "run", "--link", "notes", *map(str, args)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


BLOCKS_AFTER_B = """if task > "b" and not os.path.exists(HERE + "/go"):
        open(HERE + "/pid", "w").write(str(os.getpid()))
        time.sleep(99)"""


@pytest.mark.parametrize(("blow", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_can_be_judged_and_resumed(cli, model, blow, code):
    job = start(
        "--agent", logging_agent(BLOCKS_AFTER_B), "--inputs", suite(*"abcdef"), "--run-id", "r"
    )
    wait_until(lambda: os.path.exists("notes/pid") and Path("notes/pid").read_text())
    assert "another job" in cli("run", "--resume", "r").stderr
    job.send_signal(blow)
    assert job.communicate()[1].count("Traceback") == 0
    assert job.returncode == code
    wait_until(lambda: is_gone("notes/pid"))
    partial = judge("runs/r", "runs/r", judge=model)
    assert partial.ties == 2
    assert len(partial.not_counted) == 4
    write("notes/go", "")
    assert cli("run", "--resume", "r").stdout.startswith("Run r completed: 6/6")
    assert starts() == list("abccdef")


def test_kills_at_random_moments_lose_and_repeat_nothing():
    tasks, chance = [f"t{n}" for n in range(120)], random.Random(0)
    args = [
        "--agent",
        logging_agent("time.sleep(0.01)"),
        "--inputs",
        suite(*tasks),
        "--run-id",
        "r",
        "-n",
        "3",
    ]
    finished = {}
    for attempt in range(5):
        before = len(starts())
        job = start(*args, *(["--resume"] if attempt else []))
        wait_until(lambda before=before, job=job: len(starts()) > before or job.poll() is not None)
        time.sleep(chance.random() * 0.05)
        job.kill()
        job.communicate()
        for path in Path("runs/r/inputs").glob("*/agent/eval-record.json"):
            task = json.loads(path.read_bytes())["evalOutputs"][0]["value"]
            finished.setdefault(task, Counter(starts())[task])
    assert run(run_id="r", resume=True).ok_count == 120
    assert finished == {task: Counter(starts())[task] for task in finished}


def test_retry_failed_redoes_only_errors():
    agent = logging_agent('assert task == "a" or os.path.exists(HERE + "/go")')
    run(agent, suite("a", "b"), run_id="r", link="notes")
    write("notes/go", "")
    assert run(run_id="r", resume=True).error_count == 1
    assert run(run_id="r", retry_failed=True).error_count == 0
    assert starts() == ["a", "b", "b"]
    assert not os.path.exists("runs/r/inputs/q1/agent/error.txt")


def test_resume_refuses_a_changed_suite_or_agent_but_not_clutter():
    subprocess.run(["git", "init", "-q"], check=True)
    write("agent.py", "main = str")
    write("prompt.txt", "one")
    write(".gitignore", "*.log\n")
    run("agent.py", suite("a"), run_id="r")
    for clutter in (".env", "debug.log", "venv/pyvenv.cfg"):
        write(clutter, "x")
    for name in ("r.html", "r.md", "r.xml"):
        report(check("runs/r", [{"contains": "a"}], out="checks.json"), name)
    assert run(run_id="r", resume=True).ok_count == 1
    write("prompt.txt", "two")
    with pytest.raises(InputError, match=r"prompt\.txt"):
        run(run_id="r", resume=True)
    suite("b")
    with pytest.raises(InputError, match="suite has changed"):
        run(run_id="r", resume=True)


def test_progress_counts_what_is_done_failed_and_spent():
    write(
        "agent.py",
        (
            "from agency_eval import statelog\ndef main(task):\n    statelog.llm_call('m', "
            "'p', 'r', cost_usd=0.5)\n    return 1 / int(task)"
        ),
    )
    seen = []
    run(
        "agent.py",
        suite("0", "1", "2"),
        on_progress=lambda now: seen.append((now.done, now.failed, now.running, now.cost_usd)),
    )
    assert (2, 1, 1, 1.0) in seen


def test_an_inputs_files_follow_links_and_never_replace_the_agent():
    write("main.py", "import os; print(sorted(os.listdir()), open('dir/real').read())")
    write("seed/main.py", "print('the fixture')")
    write("seed/sub/real", "here")
    for name, target in {"file": "sub/real", "dir": "sub", "broken": "none", "loop": "."}.items():
        os.symlink(target, f"seed/{name}")
    run(agent_cmd=f"{PYTHON} main.py {{task}}", inputs=suite("a", files="seed"), run_id="r")
    assert output() == "['.git', 'dir', 'file', 'main.py', 'sub'] here"


def test_what_was_never_run_or_has_changed_is_not_passed(model):
    write("agent.py", "def main(task): return 1 / int(task)")
    write("seed/a", "x")
    checks = [{"noErrors": True}]
    run("agent.py", suite("1", "0", "2", checks=checks), run_id="r", continue_on_error=False)
    assert [item.results[0].status for item in check("runs/r").per_input] == [
        "passed",
        "failed",
        "unknown",
    ]
    today = suite("1", "0", files="seed", checks=checks)
    assert check("runs/r", inputs=today).per_input[0].results[0].status == "unknown"
    with pytest.raises(InputError, match="nothing can be scored"):
        score("runs/r", inputs=today, judge=model)


def test_the_cost_says_what_it_leaves_out(cli):
    body = "[statelog.llm_call('house', 'p', 'r', cost_usd=cost) for cost in (2, None)]"
    write("agent.py", f"from agency_eval import statelog\ndef main(task): {body}")
    assert (
        "Cost: $2.00, plus 1 LLM call with no recorded cost"
        in cli("run", "--agent", "agent.py", "--goal", "g").stdout
    )
