import pytest

from agency_eval import InputError, ScriptedModel, calibrate, rank
from tests.support.files import make_run, read, write, write_lines
from tests.support.server import vote


def three_runs():
    goods = {"weak": 4, "best": 40, "poor": 5}
    return [
        make_run(name, [f"{'good' if n < count else 'bad'} {name}" for n in range(40)])
        for name, count in goods.items()
    ]


def test_rank_says_which_neighbours_are_apart(cli, server):
    done = cli("rank", *three_runs(), "-o", "ranking.json")
    assert done.stdout.startswith(
        "best is the best, over 40 inputs.\n\npoor and weak can't be told apart.\n"
    )
    ranked = read("ranking.json")["runs"]
    assert [(run["path"], run["aheadOfNext"]) for run in ranked] == [
        ("best", True),
        ("poor", False),
        ("weak", None),
    ]
    assert ranked[0]["interval"][0] > ranked[1]["interval"][1]
    assert ranked[0]["wins"] == 71
    assert ranked[0]["losses"] == 0
    assert ranked[0]["ties"] == 9


def test_ratings_do_not_depend_on_the_order_of_the_arguments(model):
    paths = three_runs()
    one, other = rank(*paths, judge=model), rank(*reversed(paths), judge=model)
    assert [run.rating for run in one.runs] == pytest.approx([run.rating for run in other.runs])
    with pytest.raises(InputError, match="each named once"):
        rank("best", "best", "weak", judge=model)


ROWS = (
    [("good", "bad!!", "A")] * 4
    + [("bad", "good", "B")] * 4
    + [("good", "bad", "B"), ("bad", "meh", "A")]
)


def test_calibration_compares_judges(model):
    labels = write_lines(
        "l.jsonl",
        [
            {"id": n, "goal": "g", "a": a, "b": b, "label": label}
            for n, (a, b, label) in enumerate(ROWS)
        ],
    )
    sound, biased = calibrate(labels, judge=[model, ScriptedModel([vote("A")], "first")]).judges
    assert sound.agreement == 0.8
    assert sound.agreement_ties_half == 0.85
    assert sound.first_shown_rate == 0.5
    assert sound.kappa == pytest.approx((0.8 - 0.45) / 0.55)
    assert sound.interval == pytest.approx((0.4439, 0.9748), abs=1e-4)
    assert sound.longer_rate == 5 / 9
    assert sound.labels_longer_rate == 4 / 9
    assert [miss.id for miss in sound.wrong] == ["8", "9"]
    assert biased.agreement == 0
    assert biased.first_shown_rate == 1
    assert biased.order_disagreement == 1


def test_labels_from_a_spreadsheet(cli, server):
    done = cli("calibrate", write("l.csv", "Goal;A;B;Label\r\ng;good;bad;a\r\ng;bad;meh;Tie\r\n"))
    assert done.stdout.startswith("openai:gpt-6.1-terra agrees with 100% of 2 labels")
    done = cli("calibrate", write("l.csv", "goal,a,b,label\ng,x,y,both\n"))
    assert done.returncode == 2
    assert "l.csv, line 2" in done.stderr


def test_five_straight_wins_are_too_few_to_tell_neighbours_apart(model):
    runs = [make_run(name, [f"{name} {n}" for n in range(5)]) for name in ("good", "bad")]
    first = rank(*runs, judge=model, alpha=0.06).runs[0]
    assert first.ahead_of_next is False
    assert rank(*runs, judge=model, alpha=0.4).runs[0].ahead_of_next is True


def test_rank_counts_a_win_under_the_confidence_threshold_as_a_tie(model):
    ranking = rank(*three_runs(), judge=model, confidence_threshold=91)
    assert [(run.wins, run.losses, run.ties) for run in ranking.runs] == [(0, 0, 80)] * 3
