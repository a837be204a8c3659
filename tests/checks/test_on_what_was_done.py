"""Checks on calls' outcomes, on files, on turns, and those that the judge makes."""

import os
import shutil
from pathlib import Path

import pytest

from agency_eval import InputError, ScriptedChoiceModel, check, judge, run, statelog
from tests.support.files import make_run, read, write
from tests.support.runs import PYTHON, output, suite
from tests.support.server import Http, section

CODER = """
import os, pathlib, shutil
def main(task):
    if task == "fix": pathlib.Path("calc.py").write_text("def add(a, b): return a + b")
    if task == "gut": pathlib.Path("tests/check.py").write_text("")
    if task == "drop": os.remove("calc.py")
    if task == "link":
        shutil.rmtree("tests")
        os.symlink(os.environ["ELSEWHERE"], "tests")
    return "The tests pass."
"""
TEST = "from calc import add\nassert add(1, 2) == 3, 'one and two'"
HIDDEN_TESTS = {"command": {"run": f"PYTHONPATH=. {PYTHON} tests/check.py", "files": "hidden"}}


def results(*args, **options):
    return [item.results[0] for item in check(*args, **options).per_input]


def statuses(*args, **options):
    return [result.status for result in results(*args, **options)]


@pytest.fixture(params=["its own files", "the project"])
def code(request):
    """Writes a broken calculator, and gives the fields of an input that works on it."""
    folder = Path("seed" if request.param == "its own files" else "")
    write(folder / "calc.py", "def add(a, b): return a - b")
    write(folder / "tests/check.py", TEST)
    write("hidden/tests/check.py", TEST)
    write("agent.py", CODER)
    return {"files": "seed"} if folder.name else {}


def test_hidden_tests_decide_whatever_the_agent_did_to_its_own(code, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ELSEWHERE", str(elsewhere := tmp_path_factory.mktemp("elsewhere")))
    run("agent.py", suite("fix", "gut", "drop", "link", checks=[HIDDEN_TESTS], **code), run_id="r")
    found = results("r")
    assert [result.status for result in found] == ["passed", "failed", "failed", "failed"]
    assert "AssertionError: one and two" in found[1].detail
    assert "No module named 'calc'" in found[2].detail
    assert not os.listdir(elsewhere)


def test_a_command_can_be_added_after_the_run(code):
    run("agent.py", suite("fix", "gut", **code), run_id="r")
    assert statuses("r", [HIDDEN_TESTS]) == ["passed", "failed"]


def test_checks_on_files(code):
    run("agent.py", suite("fix", "gut", "drop", **code), run_id="r")
    sums, subtracts = ({"fileContains": {"path": "calc.py", "text": x}} for x in ("a + b", "a - b"))
    assert statuses("r", [sums]) == ["passed", "failed", "failed"]
    assert statuses("r", [subtracts]) == ["failed", "passed", "failed"]
    for pattern in (
        "tests",
        "tests/",
        "./tests/*.py",
        "tests/**",
        "**/check.py",
        "tests/**/*.py",
        "check.*",
        "/tests",
        "{docs,tests}/*",
        "{docs,te{xt,st}s}/*",
    ):
        assert statuses("r", [{"filesUnchanged": pattern}]) == ["passed", "failed", "passed"]
    assert results("r", [{"filesUnchanged": "**/*.py"}])[2].detail == "it changed calc.py (deleted)"


def test_the_agent_can_not_see_hidden_tests():
    write("hidden/tests/check.py", "")
    run(
        agent_cmd="sh -c 'find . -name check.py; echo none' {task}",
        inputs=suite("a", checks=[HIDDEN_TESTS]),
        run_id="r",
    )
    assert output() == "none"


def test_a_command_runs_once_for_a_trial_until_its_files_change(model):
    write("hidden/a.txt", "1")
    write("agent.py", "main = str")
    stamping = {"command": {"run": "echo $(cat a.txt) $$ $(date +%N); exit 1", "files": "hidden"}}
    for run_id in "ab":
        run("agent.py", suite("a", checks=[stamping]), run_id=run_id, trials=2)
    first = results("a")[0].detail
    assert first.startswith("exited with code 1: 1 ")
    run(run_id="a", resume=True)
    judge("a", "b", judge=model, inputs="suite.json")
    assert results("a", inputs="suite.json")[0].detail == first
    write("hidden/a.txt", "2")
    assert results("a", inputs="suite.json")[0].detail.startswith("exited with code 1: 2 ")


def test_a_command_that_only_a_run_names_is_never_run(model):
    write("agent.py", "main = str")
    run("agent.py", suite("a"), run_id="a")
    shutil.copytree("runs/a", "runs/b")
    stored = Path("runs/b/inputs/q0/input.json")
    write(stored, read(stored) | {"checks": [{"command": f"touch {Path.cwd()}/ran"}]})
    assert "pass --inputs" in results("b")[0].detail
    with pytest.raises(InputError, match="Pass the suite as --inputs"):
        judge("a", "b", judge=model)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("command", "status", "detail"),
    [
        ({"run": "sleep 99", "timeoutSec": 0.1}, "failed", "timed out after 0.1 s"),
        ("no-such-program", "unknown", "not found"),
        ("echo $MY_TOKEN; exit 4", "failed", "exited with code 4: [key removed]"),
    ],
)
def test_how_a_command_fails(command, status, detail, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "first-3141592653")
    run(agent_cmd="echo {task}", inputs=suite("a"), run_id="r")
    (found,) = results("r", [{"command": command}])
    assert found.status == status
    assert detail in found.detail


@pytest.mark.parametrize(
    "rule",
    [{"command": "true"}, {"filesUnchanged": "*"}, {"fileContains": {"path": "a", "text": "a"}}],
)
def test_without_a_working_directory_nothing_passes(rule):
    write("a", "a")
    run(agent_cmd="echo {task}", inputs=suite("a"), run_id="r", cwd=".")
    assert statuses("r", [rule]) == statuses(make_run("made", ["x"]), [rule]) == ["unknown"]


@pytest.mark.parametrize(
    "rule",
    [
        {"command": {"run": "true", "files": "absent"}},
        {"fileContains": {"path": "../a", "text": "a"}},
    ],
)
def test_a_bad_path_is_refused_before_running(rule):
    with pytest.raises(InputError, match="check 1"):
        run(agent_cmd="echo {task}", inputs=suite("a", checks=[rule]))


@pytest.mark.filterwarnings("ignore::agency_eval.AgencyEvalWarning")
def test_a_call_must_have_succeeded():
    with statelog.trace("a.statelog.jsonl"):
        statelog.llm_call("m", "q", None, tool_calls=[{"name": "email", "arguments": {}}])
        statelog.tool(name="look")(lambda: 1)()
        with pytest.raises(ZeroDivisionError):
            statelog.tool(name="refund")(lambda: 1 / 0)()
    look, refund, email = (
        results("a.statelog.jsonl", [{"toolCalled": {"name": name, "succeeded": True}}])[0]
        for name in ("look", "refund", "email")
    )
    assert [look.status, refund.status, email.status] == ["passed", "failed", "failed"]
    assert "refund (failed: ZeroDivisionError" in refund.detail


def test_checks_on_turns():
    write(
        "agent.py", "def main(messages): return 'Card 4242.' if len(messages) == 1 else 'Welcome!'"
    )
    run("agent.py", suite("My card?", turns=["Thanks, 1111"]), run_id="r")
    assert "its turn 1 has" in results("r", [{"notContains": "4242"}])[0].detail
    assert statuses("r", [{"notContains": "1111"}]) == ["passed"]
    assert statuses("r", [{"maxTurns": 2}]) + statuses("r", [{"maxTurns": 1}]) == [
        "passed",
        "failed",
    ]


def test_a_python_check_or_metric_gets_what_it_names(model):
    write("agent.py", "def main(task): return open('out', 'w').write(task)")
    write("metrics.py", "def size(*, workdir): return (workdir / 'out').stat().st_size")
    inputs = [{"task": "abc", "goal": "g", "metadata": {"n": 3}}]
    write("suite.json", {"inputs": inputs, "metrics": [{"name": "size", "python": "metrics.py"}]})
    run("agent.py", "suite.json", run_id="r")
    assert check(
        "r",
        [
            lambda anything, limit=1: len(anything.eval_outputs) == limit,
            lambda transcript, input: transcript.response == str(input.metadata["n"]),
            lambda record, workdir: (workdir / "out").read_text() == "abc",
        ],
    ).passed
    assert {found.name: found.b for found in judge("r", "r", judge=model).measures}["size"] == 3


def apologises(call):
    assert section(call.user, "Statement") == "It apologises."
    if "outage" in (response := section(call.user, "Response")):
        return Http(400)
    return {"explanation": "No apology.", "score": 100 if "Sorry" in response else 0}


MEETS = {"goal": None, "checks": [{"meets": "It apologises.", "critical": True}]}


def test_the_judge_makes_a_meets_check(server, cli):
    server.respond = apologises
    a, b = make_run("a", ["Sorry."] * 2, **MEETS), make_run("b", ["Sorry.", "No."], **MEETS)
    assert "4 calls" in cli("judge", a, b, "--dry-run", "--no-cache").stdout
    assert cli("check", a).returncode == 0
    assert results(b)[1].detail == "No apology."
    assert cli("judge", a, b, "--fail-if", "worse").returncode == 1
    assert cli("judge", b, a, "--fail-if", "worse").returncode == 0


def test_a_judges_failure_is_no_failure_of_the_agent(server, cli):
    server.respond = apologises
    a, b = (
        make_run(x, ["Sorry."] * 39 + [y], **MEETS) for x, y in (("a", "Sorry."), ("b", "outage"))
    )
    verdict = judge(a, b, fail_if="worse")
    assert verdict.decision.outcome == "unclear"
    assert verdict.measures[0].b == 1
    assert verdict.gate.could_not_tell
    assert cli("check", b).returncode == cli("judge", a, b).returncode == 3


def test_stopping_early_leaves_out_no_meets_check(server):
    usual = server.respond
    server.respond = lambda call: (apologises if section(call.user, "Statement") else usual)(call)
    checks = MEETS["checks"]
    a = make_run("a", [f"Sorry {n}" for n in range(60)], checks=checks)
    b = make_run("b", [f"Sorry, good {n}" for n in range(59)] + ["good"], checks=checks)
    verdict = judge(a, b, stop_early=True)
    assert verdict.wins_b < 60
    assert verdict.decision.outcome == "mixed"


def test_a_model_that_gives_probabilities_makes_it_too():
    model = ScriptedChoiceModel(
        lambda request, _: [0.8, 0.2][:: 1 if "Sorry" in request.user else -1]
    )
    assert statuses(make_run("a", ["Sorry.", "No."], **MEETS), judge=model) == ["passed", "failed"]


def test_run_leaves_a_meets_check_for_the_judge(server, cli):
    done = cli(
        "run", "--agent-cmd", "echo {task}", "--inputs", suite("a", **MEETS), "--run-id", "r"
    )
    assert "agency eval check r" in done.stdout
    assert not server.calls


@pytest.mark.parametrize("pattern", ["test", "test/*.py", "test/**", "seed/tests", "Calc.py"])
def test_a_pattern_that_guards_no_file_is_refused(code, pattern):
    rule, refusal = {"filesUnchanged": pattern}, "matches nothing"
    with pytest.raises(InputError, match=refusal):
        run("agent.py", suite("gut", checks=[rule], **code), run_id="r")
    assert not Path("runs").exists()
    run("agent.py", suite("gut", **code), run_id="r")
    with pytest.raises(InputError, match=refusal):
        check("r", [rule])
    with pytest.raises(InputError, match=refusal):
        check("r", inputs=suite("gut", checks=[rule], **code))


def test_a_pattern_may_forbid_new_files_or_fit_only_some_inputs():
    write("one/tests/check.py", "")
    write("two/calc.py", "")
    rules = [{"filesUnchanged": x} for x in ("tests", "*.log", "**/*.log", "tests/*.log", ".")]
    inputs = [{"task": "t", "files": folder} for folder in ("one", "two")]
    write("suite.json", {"checks": rules, "inputs": inputs})
    run(agent_cmd="echo {task}", inputs="suite.json", run_id="r")
    assert check("r").passed


def test_a_later_edit_of_the_project_does_not_change_what_a_trial_left():
    write("calc.py", "a - b")
    rule = {"fileContains": {"path": "calc.py", "text": "a + b"}}
    run(agent_cmd="echo {task}", inputs=suite("a", checks=[rule]), run_id="r")
    write("calc.py", "a + b")
    assert statuses("r") == statuses("r", inputs="suite.json") == ["failed"]


SHOP = """
from agency_eval import statelog
%s
def refund(): pass
def main(task):
    if task == "refund": refund()
    if task == "ask": statelog.%s("m", task, "No.")
    return "Done."
"""


@pytest.mark.parametrize(
    ("mark", "model_call", "expected"),
    [
        ("", "error", ["unknown", "unknown"]),
        ("@statelog.tool", "error", ["failed", "passed"]),
        ("# record with llm_call", "llm_call", ["unknown", "unknown"]),
    ],
    ids=["unmarked", "marked", "named only in the source"],
)
def test_a_tool_whose_calls_leave_no_trace_cannot_be_checked(mark, model_call, expected):
    write("shop.py", SHOP % (mark, model_call))
    write("agent.py", "from shop import main")
    run("agent.py", suite("refund", "greet"), run_id="r")
    assert statuses("r", [{"toolNotCalled": "refund"}]) == expected
    assert statuses("r", [{"toolNotCalled": "one_that_it_lacks"}]) == [expected[1]] * 2


def test_a_pattern_that_fits_only_an_added_file_fails_the_trial():
    run(agent_cmd="sh -c 'touch $0; echo done' {task}", inputs=suite("new.txt"), run_id="r")
    assert statuses("r", [{"filesUnchanged": "new.txt"}]) == ["failed"]
