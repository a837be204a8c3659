"""What each release wrote must open whole in every later one. Add a folder; never edit one."""

from pathlib import Path

import msgspec
import pytest

from agency_eval import calibrate, check, extract, judge, load_result, report
from agency_eval.records.loading import load_record
from tests.support.files import read

RELEASES = sorted((Path(__file__).parent / "frozen").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def assert_holds(now, stored):
    """Everything in `stored` is in `now`, which may have gained keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(now[key], value)
    elif isinstance(stored, list):
        for pair in zip(now, stored, strict=True):
            assert_holds(*pair)
    else:
        assert now == stored


def test_the_log_and_its_record(release):
    stored = read(release / "trace.eval.json")
    assert_holds(msgspec.to_builtins(load_record(release / "trace.eval.json")), stored)
    del stored["source"]
    assert_holds(msgspec.to_builtins(extract(release / "trace.statelog.jsonl")), stored)


def test_the_runs(release, model):
    verdict, stored = (
        judge(release / "old", release / "new", judge=model),
        load_result(release / "suite.result.json"),
    )
    assert [(item.input_id, item.task, item.winner) for item in verdict.per_input] == [
        (item.input_id, item.task, item.winner) for item in stored.per_input
    ]
    assert verdict.regressions == stored.regressions != []
    assert check(release / "new").passed


def test_the_results(release):
    paths = list(release.glob("*.result.json"))
    assert len(paths) >= 6
    for path in paths:
        assert_holds(msgspec.to_builtins(load_result(path)), read(path))
        assert "<h1>" in report(path, "r.html").read_text(encoding="utf-8")


def test_the_labels(release, model):
    stored = load_result(release / "calibration.result.json").judges[0]
    found = calibrate(release / "labels.jsonl", judge=model).judges[0]
    assert (found.pairs, found.agreement) == (stored.pairs, stored.agreement)


def test_the_runs_of_a_comparison_give_its_decision_again(release, model):
    if release.name == "0.1":
        pytest.skip("that release had no `compare`")
    stored = load_result(release / "compared.verdict.json")
    verdict = judge(release / "compared-a", release / "compared-b", judge=model)
    assert verdict.decision == stored.decision
    assert verdict.regressions == stored.regressions != []
