"""`--labels`, for `judge` and for `report` on a stored verdict."""

import csv
import random
import shutil
from pathlib import Path

import pytest

from agency_eval import (
    InputError,
    ScriptedModel,
    apply_labels,
    calibrate,
    import_run,
    judge,
    load_result,
    report,
)
from agency_eval.analysis.decision import analyse
from agency_eval.reports.compared import compared_inputs
from agency_eval.reports.offers import draw_pairs
from tests.conftest import ROOT
from tests.support.files import Trials, chat, make_run, write, write_lines
from tests.support.server import prefers_good, section, vote


def make_runs(b_wins, **fields):
    """Write runs on which the judge prefers B wherever `b_wins` says so, and otherwise A."""
    for side, wins in (("a", False), ("b", True)):
        outputs = [
            f"{'good' if won == wins else 'plain'} {side}{n}" for n, won in enumerate(b_wins)
        ]
        make_run(side, outputs, **fields)
    return [
        {
            "id": f"q{n}",
            "task": f"task q{n}",
            "goal": "be good",
            "a": f"{'plain' if won else 'good'} a{n}",
            "b": f"{'good' if won else 'plain'} b{n}",
        }
        for n, won in enumerate(b_wins)
    ]


def drawn(pairs, labels):
    """Label the first pairs of a random order, as label mode does. A label may be a function."""
    order = random.Random(0).sample(pairs, len(labels))
    return [
        pair
        | {"label": label(pair) if callable(label) else label}
        | {"trial": 1, "order": "random", "position": position, "of": len(pairs)}
        for position, (pair, label) in enumerate(zip(order, labels, strict=True), 1)
    ]


def as_the_judge(pair):
    return "B" if "good" in pair["b"] else "A"


def against_the_judge(pair):
    return "A" if "good" in pair["b"] else "B"


def bare(rows):
    """The rows as release 0.1 saved them."""
    return [{key: row[key] for key in ("id", "task", "goal", "a", "b", "label")} for row in rows]


def labelled(verdict, rows, **options):
    return apply_labels(verdict, write_lines("l.jsonl", rows), **options)


@pytest.fixture
def pairs():
    return make_runs([n % 16 > 0 for n in range(100)])


@pytest.fixture
def verdict(pairs, model):
    return judge("a", "b", judge=model, samples=2, fail_if="worse", out="v.json")


def test_people_overrule_a_judge_that_disagrees_with_them(cli, server, pairs):
    write_lines("l.jsonl", drawn(pairs, [against_the_judge] * 39 + [as_the_judge]))
    assert cli("judge", "a", "b", "--fail-if", "worse", "-o", "v.json").returncode == 0
    calls = len(server.calls)
    later = cli("report", "v.json", "--labels", "l.jsonl", "-o", "r.md", "-o", "people.json")
    at_once = cli("judge", "a", "b", "--fail-if", "worse", "--labels", "l.jsonl", "-o", "w.json")
    assert (later.returncode, at_once.returncode) == (1, 1)
    assert later.stdout.startswith("B is worse: by 40 labels, people prefer it on")
    assert later.stdout.splitlines()[:2] == at_once.stdout.splitlines()[:2]
    assert "agreed with 2% of the labels" in later.stdout
    assert "By itself it finds +86 points" in later.stdout
    assert len(server.calls) == calls
    stored = load_result("people.json")
    assert (stored.labels.labelled, stored.labels.of, stored.labels.weight) == (40, 100, 0)
    assert stored.labels.judge_preference == load_result("v.json").measures[0]
    assert analyse(stored.measurements, stored.rules, stored.experiment).decision == stored.decision


def test_people_clear_a_side_that_the_judge_wrongly_fails(model):
    pairs = make_runs([False] * 100)
    verdict = judge("a", "b", judge=model, samples=2, fail_if="worse")
    assert not verdict.gate.passed
    assert labelled(verdict, drawn(pairs, ["A", "B"] * 15)).gate.passed


def test_new_labels_replace_the_old_and_need_no_runs(verdict, pairs):
    first = labelled("v.json", drawn(pairs, ["A"] * 30), out="w.json")
    shutil.rmtree("a")
    second = labelled("w.json", drawn(pairs, ["B"] * 20), fail_if="not-better")
    assert (first.decision.outcome, second.decision.outcome) == ("worse", "better")
    assert second.labels.labelled == 20
    assert second.labels.judge_preference == verdict.measures[0]
    assert second.gate.fail_if == "not-better"
    assert "people prefer" in report("v.json", "r.md", labels="l.jsonl").read_text()


@pytest.mark.parametrize("fail_if", ["worse", "not-better"])
def test_no_gate_passes_on_a_few_labels(verdict, pairs, fail_if):
    found = labelled(verdict, drawn(pairs, ["B"] * 9), fail_if=fail_if)
    assert found.gate.could_not_tell
    assert "label 10 or more" in found.decision.text


def test_a_suite_of_under_ten_inputs_passes_once_all_are_labelled(model):
    pairs = make_runs([False] * 7)
    verdict = judge("a", "b", judge=model, fail_if="not-better")
    assert labelled(verdict, drawn(pairs, ["B"] * 7)).gate.passed


def test_labels_that_settle_nothing_do_not_clear_a_loss_that_the_judge_found(model):
    pairs = make_runs([n % 3 == 0 for n in range(120)])
    verdict = judge("a", "b", judge=model, samples=2, fail_if="worse")
    found = labelled(verdict, drawn(pairs, [as_the_judge] * 10))
    assert verdict.decision.outcome == "worse"
    assert found.gate.could_not_tell
    assert "the judge finds B worse, and 10 labels can neither" in found.decision.text


def test_a_tag_is_the_peoples_too(model):
    pairs = make_runs([True] * 90, tags=lambda name: ["refunds" if int(name[1:]) < 30 else "rest"])
    verdict = judge("a", "b", judge=model, samples=2)
    found = labelled(verdict, drawn(pairs, [lambda p: "AB"[int(p["id"][1:]) >= 30]] * 60))
    assert found.decision.outcome == "mixed"
    assert "worse on refunds (by " in found.decision.text
    assert sum(tagged.measures[0].labels for tagged in found.by_tag) == 60


def test_a_tag_that_the_judge_fails_needs_labels_of_its_own(model):
    pairs = make_runs(
        [n >= 10 for n in range(200)], tags=lambda name: ["refunds"] * (len(name) == 2)
    )
    verdict = judge("a", "b", judge=model, samples=2, fail_if="worse")
    found = labelled(verdict, drawn(pairs, [as_the_judge] * 20))
    assert found.gate.could_not_tell
    assert "the judge finds B worse on refunds" in found.decision.text


def test_people_who_like_b_more_than_the_judge_does_clear_no_tag_that_it_fails(model):
    pairs = make_runs(
        [n >= 10 and n % 5 > 1 for n in range(200)],
        tags=lambda name: ["refunds"] * (len(name) == 2),
    )
    verdict = judge("a", "b", judge=model, samples=2, fail_if="worse")
    assert "on refunds" in verdict.gate.reasons[0]
    found = labelled(verdict, drawn(pairs, [lambda pair: "AB"[len(pair["id"]) > 2]] * 40))
    assert found.gate.could_not_tell
    assert "the judge finds B worse on refunds" in found.decision.text


def test_the_runs_are_found_beside_a_verdict_that_has_moved(model):
    for side in "ab":
        messages = chat("Find it.", (f"tool_{side}", {}, "found"), "Done.")
        rows = [{"id": "q", "goal": "be good", "messages": messages}]
        import_run(write_lines(f"{side}.jsonl", rows), out=f"runs/{side}")
    verdict = judge("runs/a", "runs/b", judge=model, out="runs/v.json")
    (offered,) = draw_pairs(verdict, compared_inputs(verdict, "")).first
    shutil.move("runs", "download")
    assert labelled("download/v.json", [offered.offer.row | {"label": "A"}]).labels.labelled == 1


def test_calibrating_on_two_peoples_files_is_no_surer_than_its_pairs_allow(pairs, model):
    rows = drawn(pairs, [as_the_judge, against_the_judge] * 10)
    one, two = (calibrate(write_lines("l.jsonl", rows * n), judge=model) for n in (1, 2))
    assert two.judges[0].pairs == 40
    assert two.judges[0].interval == one.judges[0].interval


def test_skipping_the_pairs_that_b_lost_does_not_make_it_better(verdict, pairs):
    found = labelled(verdict, drawn(pairs, ["B", "skip", "skip", "skip"] * 12))
    assert found.decision.outcome == "unclear"
    assert "36 of 48 pairs to label were skipped" in found.decision.text
    assert found.gate.could_not_tell
    assert not found.complete


def test_a_few_skips_that_could_change_nothing_let_a_gate_pass(verdict, pairs):
    found = labelled(verdict, drawn(pairs, ["B"] * 30 + ["skip"] * 3), fail_if="not-better")
    assert found.gate.passed
    assert found.labels.skipped == 3


def test_a_file_with_rows_taken_out_is_refused(verdict, pairs):
    rows = [row for row in drawn(pairs, ["B", "A"] * 20) if row["label"] == "B"]
    with pytest.raises(InputError, match="no row at position 2 of its random order"):
        labelled(verdict, rows)


def test_labels_drawn_from_a_part_of_the_suite_are_refused(verdict, pairs):
    with pytest.raises(InputError, match="drawn from 40 inputs, and so can't speak for the 100"):
        labelled(verdict, drawn(pairs[:40], ["B"] * 20))


@pytest.mark.parametrize(
    ("is_picked", "sign"),
    [
        (lambda n: n % 2, "the judge preferred"),
        (lambda n: n < 30, "the tag easy is on 30 of their 30 inputs"),
    ],
)
def test_labels_that_were_plainly_picked_decide_nothing(model, is_picked, sign):
    pairs = make_runs([n % 2 for n in range(100)], tags=lambda q: ["easy"] * (int(q[1:]) < 30))
    rows = [pair | {"label": "B"} for n, pair in enumerate(pairs) if is_picked(n)]
    found = labelled(judge("a", "b", judge=model, samples=2, fail_if="not-better"), rows)
    assert found.decision.text.startswith("Could not tell: the labels are not a random sample")
    assert sign in found.decision.text
    assert found.gate.could_not_tell


def test_a_file_of_release_0_1_is_used_and_said_to_be_unverified(verdict, pairs):
    rows = drawn(pairs, [as_the_judge] * 30)
    found = labelled(verdict, bare(rows))
    assert found.measures == labelled(verdict, rows).measures
    assert "record how its pairs were chosen" in report(found, "r.md").read_text()


def test_a_verdict_of_release_0_1_is_refused_with_the_way_on(model):
    frozen = ROOT / "tests/frozen/0.1"
    with pytest.raises(InputError, match=r"earlier release.*agency eval judge A B --labels"):
        apply_labels(frozen / "suite.result.json", frozen / "labels.jsonl")
    found = judge(frozen / "old", frozen / "new", labels=frozen / "labels.jsonl", judge=model)
    assert found.labels.labelled == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: {"b": "another answer"}, "1 of 20 labels are not about these runs'"),
        (lambda row: {"goal": "be brief"}, "are not about these runs'"),
        (lambda row: {"task": "another task"}, "are not about these runs'"),
        (lambda row: {"a": row["b"], "b": row["a"]}, "the other way round"),
    ],
)
def test_labels_for_other_responses_are_refused_by_name_before_any_call(pairs, change, message):
    rows = drawn(pairs, ["B"] * 20)
    rows[7] |= change(rows[7])
    model = ScriptedModel(lambda request: pytest.fail("a call was made"))
    with pytest.raises(InputError, match=f"{message}.*: {rows[7]['id']}\\."):
        judge("a", "b", judge=model, labels=write_lines("l.jsonl", rows))


def test_runs_that_differ_only_in_spacing_are_not_taken_for_each_other(model):
    make_run("a", ["if x:\n  y"])
    make_run("b", ["if x:\n    y"])
    row = {"goal": "be good", "a": "if x:\n  y", "b": "if x:\n    y", "label": "B"}
    assert judge("a", "b", judge=model, labels=write_lines("l.jsonl", [row])).labels.labelled == 1
    with pytest.raises(InputError, match="the other way round: line 1"):
        judge("b", "a", judge=model, labels="l.jsonl")


def test_labels_match_without_ids_unless_that_is_ambiguous(model):
    make_run("a", ["no", "no"])
    make_run("b", ["yes", "yes"])
    verdict, row = (
        judge("a", "b", judge=model),
        {"goal": "be good", "a": "no", "b": "yes", "label": "B"},
    )
    found = labelled(verdict, [row | {"id": "renamed", "task": "task q1"}])
    assert [each["label"] for each in found.rows()] == [None, "B"]
    with pytest.raises(InputError, match="could be about several inputs"):
        labelled(verdict, [row])


def test_repeated_labels_count_once_and_conflicting_ones_as_their_mean(verdict, pairs):
    rows = drawn(pairs, ["B"] * 12)
    assert labelled(verdict, rows * 5).measures == labelled(verdict, rows).measures
    split = labelled(verdict, rows + drawn(pairs, ["A"] * 12))
    assert split.measures == labelled(verdict, drawn(pairs, ["tie"] * 12)).measures
    assert (split.labels.labelled, split.labels.conflicts) == (12, 12)
    assert labelled(verdict, drawn(pairs, ["skip"] * 12) + rows).labels.skipped == 0


def test_a_file_that_went_through_a_spreadsheet_gives_the_same(model):
    make_run("a", {"007": "1.50", "x": " two\nlines ", "y": "true", "z": "=1+1"})
    make_run("b", {"007": "good 1", "x": "good 2", "y": "good 3", "z": "good 4"})
    with Path("l.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [
                ["Our labels"],
                ["ID", "Goal", "A", "B", "Label", "Order", "Position"],
                ["7", "be good", "1.5", "good 1", "a", "Random", "1.0"],
                ["x", "be good", "two\r\nlines", "good 2", "b ", "Random", "3E+00"],
                [],
                ["y", "be good", "TRUE", "good 3", "Tie", "Random", "2"],
                ["z", "be good", "'=1+1", "good 4", "SKIP", "Random", "4"],
            ]
        )
    found = judge("a", "b", judge=model, labels="l.csv")
    assert [row["label"] for row in found.rows()] == ["A", "B", "tie", "skip"]


def test_crashes_and_equal_answers_count_without_a_label(model):
    """People prefer B wherever there is a choice, but it crashed on half of the inputs."""
    make_run("a", [f"x{n}" for n in range(100)])
    make_run(
        "b", [f"y{n}" for n in range(20)] + [f"x{n}" for n in range(20, 50)] + [OSError("no")] * 50
    )
    pairs = [{"id": f"q{n}", "goal": "be good", "a": f"x{n}", "b": f"y{n}"} for n in range(20)]
    equal = {"id": "q20", "goal": "be good", "a": "x20", "b": "x20", "label": "B"}
    verdict = judge("a", "b", judge=model, samples=2)
    found = labelled(verdict, [pair | {"label": "B"} for pair in pairs[:15]] + [equal])
    assert (found.measures[0].a, found.measures[0].b) == pytest.approx((0.5, 0.2))
    assert (found.labels.labelled, found.labels.of) == (15, 20)
    with pytest.raises(InputError, match="each label is on a pair that needs none"):
        labelled(verdict, [equal])


def test_labels_on_several_trials_of_an_input_count_as_one(model):
    make_run("a", [Trials([f"x{n}-{t}" for t in range(4)]) for n in range(30)])
    make_run("b", [Trials([f"y{n}-{t}" for t in range(4)]) for n in range(30)])
    rows = [
        {"id": f"q{n}", "goal": "be good", "a": f"x{n}-{t}", "b": f"y{n}-{t}", "label": "B"}
        for n in range(3)
        for t in range(4)
    ]
    found = labelled(judge("a", "b", judge=model, samples=1), rows)
    assert found.labels.labelled == 3
    assert found.measures[0].better is None


@pytest.mark.parametrize("options", [{"stop_early": True}, {"max_calls": 20}])
def test_labels_count_on_inputs_that_the_judge_did_not_reach(pairs, model, options):
    verdict = judge("a", "b", judge=model, samples=2, fail_if="worse", **options)
    found = labelled(verdict, drawn(pairs, ["A"] * 40))
    assert len(verdict.per_input) < 50
    assert (found.measures[0].labels, found.measures[0].observations) == (40, 100)
    assert f"of the {found.labels.judged} that it judged" in report(found, "r.md").read_text()
    assert found.decision.outcome == "worse"
    assert not found.gate.could_not_tell


def test_not_as_good_rests_on_the_peoples_interval(verdict, pairs):
    rows = drawn(pairs, ["tie"] * 40)
    strict = labelled(verdict, rows, fail_if="not-as-good", tolerance=5).gate
    assert "points worse in the people's preference" in strict.reasons[0]
    assert labelled(verdict, rows, fail_if="not-as-good", tolerance=15).gate.passed


def run_that_calls(name, tool):
    write_lines(
        f"{name}.jsonl", [{"id": "q", "messages": chat("Do it.", (tool, {}, "ok"), "Done.")}]
    )
    import_run(f"{name}.jsonl", out=name, goal="be good")


LOGGED = {
    "id": "q",
    "goal": "be good",
    "a": "Done.",
    "b": "Done.",
    "logA": 'Call plain {} -> "ok"',
    "logB": 'Call good {} -> "ok"',
    "label": "B",
}


def test_equal_responses_are_told_apart_by_their_logs(model):
    for name, tool in (("a", "plain"), ("b", "good"), ("c", "other")):
        run_that_calls(name, tool)
    write_lines("l.jsonl", [LOGGED])
    verdict = judge("a", "b", judge=model, labels="l.jsonl")
    assert verdict.measures[0].b == 1
    with pytest.raises(InputError, match="the other way round: q"):
        judge("b", "a", judge=model, labels="l.jsonl")
    with pytest.raises(InputError, match="other tool calls"):
        judge("a", "c", judge=model, labels="l.jsonl")
    shutil.rmtree("b")
    with pytest.raises(InputError, match="differ only in their logs"):
        apply_labels(verdict, "l.jsonl")


def test_calibrate_shows_its_judge_what_judge_showed_and_passes_over_skips():
    prompts = []

    def reply(request):
        prompts.append(request.messages)
        return vote("tie")

    run_that_calls("a", "plain")
    run_that_calls("b", "good")
    judge("a", "b", judge=ScriptedModel(reply), samples=1)
    write_lines("l.jsonl", [LOGGED | {"task": "Do it."}, LOGGED | {"label": "skip"}])
    found = calibrate("l.jsonl", judge=ScriptedModel(reply), samples=1)
    assert len(prompts) == 2
    assert prompts[0] == prompts[1]
    assert (found.pairs, found.skipped) == (1, 1)
    assert found.per_pair[0].log_b == LOGGED["logB"]
    assert found.per_pair[0].verdicts[0].winner == "tie"
    calibrate("l.jsonl", judge=ScriptedModel(reply), show="answer")
    assert len(prompts) == 2


def prefers_longer(request):
    a, b = (len(section(request.user, f"Response {side}")) for side in "AB")
    return vote("A" if a > b else "B")


@pytest.mark.parametrize(
    ("reply", "count", "beats_chance", "favours_longer"),
    [
        (prefers_good, 40, True, False),
        (prefers_longer, 40, False, True),
        (lambda request: vote("tie"), 40, False, False),
        (prefers_longer, 4, None, False),
    ],
)
def test_calibrate_knows_a_useless_judge(reply, count, beats_chance, favours_longer):
    rows = []
    for n in range(count):
        sides = ["good" + " indeed" * 9 * (n % 4 < 2), "plain and simple"][:: 1 if n % 2 else -1]
        rows.append({"goal": f"g{n}", "a": sides[0], "b": sides[1], "label": "BA"[n % 2]})
    (found,) = calibrate(write_lines("l.jsonl", rows), judge=ScriptedModel(reply), samples=2).judges
    assert (found.beats_chance, found.favours_longer) == (beats_chance, favours_longer)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["report", "a", "--labels", "l.jsonl"], "--labels needs a verdict on two runs"),
        (["report", "v.json", "--fail-if", "worse"], "need --labels"),
        (["report", "v.json", "--labels", "l.csv", "-o", "l.csv"], "is also an input"),
        (["report", "v.json", "--labels", "l.jsonl", "-o", "v.json"], "is also an input"),
        (["report", "v.json", "--labels", "l.csv"], "holds no pairs but skipped ones"),
        (["judge", "a", "b", "--labels", "l.csv", "--report", "l.csv"], "is also an input"),
    ],
)
def test_misuse_is_refused(cli, server, verdict, pairs, args, message):
    write_lines("l.jsonl", drawn(pairs, ["B"]))
    write("l.csv", "goal,a,b,label\ng,x,y,skip\n")
    done = cli(*args)
    assert done.returncode == 2
    assert message in done.stderr
