"""One run's report, the list of runs, and every result as rows and as CSV."""

import csv
import shutil
from pathlib import Path

import pytest

from agency_eval import (
    AgencyEvalWarning,
    InputError,
    check,
    judge,
    list_runs,
    load_result,
    overview,
    report,
    run,
    score,
)
from tests.conftest import ROOT
from tests.support.files import Trials, costing, make_run, write
from tests.support.runs import commit_all, suite

CHECKS = [{"contains": "good"}]


def cells(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def runs():
    make_run("runs/a", [Trials(["good", "good", "x"]), Trials(["x", "y", "z"])], checks=CHECKS)
    outputs = [
        Trials([costing("good!", 0.5), OSError("boom")]),
        Trials([costing("good", 0.25)] * 2),
    ]
    make_run("runs/b", outputs, checks=CHECKS, tags=["t", "u"])


def test_a_run_is_described_by_its_trials(runs):
    found = overview("b")
    assert (found.pass_rate, found.cost_usd) == (0.75, 1)
    assert [trial.status for trial in found.trials] == ["ok", "failed", "ok", "ok"]
    assert found.trials[0].checks[0].status == "passed"
    assert Path(found.trials[0].path).is_file()


def test_report_shows_a_run_in_every_format(cli, runs):
    done = cli("report", "b")
    assert done.returncode == 0
    assert "75%" in done.stdout
    assert done.stdout.endswith("Wrote report to b.html\n")
    assert (
        cli("report", "runs/b/", *(f"-or.{x}" for x in ("md", "xml", "csv", "json"))).returncode
        == 0
    )
    assert [row["passed"] for row in cells("r.csv")] == ["True", "False", "True", "True"]
    assert load_result("r.json").rows() == overview("runs/b/").rows()
    assert "is a part of the run" in cli("report", "b", "-o", "runs/b/summary.json").stderr


def test_list_gives_each_runs_date_commit_parameters_and_pass_rate(cli):
    write("agent.py", "def main(task, model):\n    return model")
    suite("one", "two", checks=CHECKS)
    commit = commit_all()
    run("agent.py", "suite.json", run_id="z-first", params={"model": "bad"})
    write("agent.py", "def main(task, model):\n    return model + task")
    run("agent.py", "suite.json", run_id="a-second", params={"model": "good"}, trials=2)
    header, newer, older = (
        line.split() for line in cli("list", env={"TZ": "UTC"}).stdout.splitlines()
    )
    started = overview("a-second").started_at
    assert header == [
        "Run",
        "Started",
        "Commit",
        "Inputs",
        "Trials",
        "Passed",
        "Cost",
        "Parameters",
    ]
    assert newer[:4] == ["a-second", started[:10], started[11:16], f"{commit[:8]}+"]
    assert newer[4:] == ["2", "4", "100%", "–", "model=good"]
    assert older[3:] == [commit[:8], "2", "2", "0%", "–", "model=bad"]
    assert [found.name for found in list_runs(limit=1)] == ["a-second"]


def test_list_passes_over_what_is_no_run_and_reads_those_of_release_0_1(runs):
    shutil.copytree(ROOT / "tests/frozen/0.1/new", "runs/new")
    write("runs/x.verdict.json", {})
    write("runs/a/config.json", "{")
    with pytest.warns(AgencyEvalWarning, match="left out runs/a/config.json"):
        assert [found.name for found in list_runs()] == ["new", "b"]
    with pytest.raises(InputError, match="elsewhere: no such folder"):
        list_runs("elsewhere")


def test_a_verdict_has_a_row_for_each_input_and_trial(runs, model):
    rows = judge("a", "b", judge=model).rows()
    assert [(row["inputId"], row["trial"]) for row in rows] == [
        (name, trial) for name in ("q0", "q1") for trial in (1, 2, 3)
    ]
    assert all(row.keys() == rows[0].keys() for row in rows)
    assert [row["winner"] for row in rows] == ["tie", "A", None, "B", "B", None]
    assert [row["passedB"] for row in rows] == [True, False, None, True, True, None]
    assert [row["costUsdB"] for row in rows] == [0.5, None, None, 0.25, 0.25, None]
    assert (rows[0]["responseB"], rows[0]["tags"], rows[1]["errorB"]) == ("good!", "t, u", "boom")


def test_a_verdict_without_a_judge_still_has_its_tasks_and_responses():
    make_run("a", [Trials(["good", "x"])], goal=None, checks=CHECKS)
    make_run("b", ["y"], goal=None, checks=CHECKS)
    rows = judge("a", "b").rows()
    assert [(row["task"], row["responseA"], row["responseB"]) for row in rows] == [
        ("task q0", "good", "y"),
        ("task q0", "x", None),
    ]


def test_checks_and_scores_have_a_row_for_each_input_and_trial(runs, model):
    assert [row["passed"] for row in check("b").rows()] == [True, False, True, True]
    assert [row["score"] for row in score("b", judge=model).rows()] == [90, 0, 90, 90]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/frozen/0.1").glob("*.result.json")), ids=lambda p: p.name
)
def test_every_result_of_release_0_1_has_rows(path):
    rows = load_result(path).rows()
    assert rows
    assert [list(row) for row in cells(report(path, "r.csv"))] == [list(row) for row in rows]


def test_no_cell_can_act_as_a_formula_or_spill_out_of_its_place():
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1"]
    plain = ['a,"b"\n=1', "naïve 語", "1 - 1"]
    make_run("a", [*formulas, *plain, "😀" * 20_000 + ",=1"], tags=["=tag"])
    rows = cells(report("a", "r.csv"))
    assert [row["response"] for row in rows[:-1]] == [f"'{text}" for text in formulas] + plain
    assert rows[0]["tags"] == "'=tag"
    assert len(rows[-1]["response"].encode("utf-16-le")) < 2 * 32_767
    assert rows[-1]["response"].endswith("[4,003 more characters are left out]")
    assert overview("a").rows()[0]["response"] == "=1+1"
