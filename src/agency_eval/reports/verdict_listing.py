"""The HTML page's inputs, for a verdict on two runs or two records."""

from agency_eval.analysis.measurements import MeasuredTrial
from agency_eval.core.messages import one_line
from agency_eval.reports.compared import Compared, ComparedTrial, compared_inputs
from agency_eval.reports.entries import (
    REMARK_WIDTH,
    Badge,
    Detail,
    Listing,
    Offer,
    Opinion,
    Row,
    TrialView,
    winner_badge,
)
from agency_eval.reports.offers import draw_pairs
from agency_eval.reports.transcripts import Source, side_view
from agency_eval.results.verdicts import InputVerdict, NotCounted, PairVerdict, Side, SuiteVerdict

REGRESSIONS, SUSPECTS = "Regressions", "Suspects"
NOT_JUDGED, _B_FAILED = "Not judged", "B failed"
_FILTERS = (
    *(REGRESSIONS, SUSPECTS, "A won", "B won", "Tie", NOT_JUDGED, "No goal"),
    *(_B_FAILED, "B passes less", "B passes more"),
    *("Labelled A", "Labelled B", "Labelled tie"),
)
_READING_ORDER = (
    *("Regression", "Suspect", "B passes less", "A won", NOT_JUDGED),
    *("B passes more", "B won", "Tie", "Both fail", "No change", "No goal"),
)
_PAIR_BADGES: dict[tuple[bool, ...], Badge] = {
    (True, True): Badge("Both pass"),
    (True, False): Badge("B failed", "A"),
    (False, True): Badge("A failed", "B"),
    (False, False): Badge("Both fail"),
}


def suite_listing(verdict: SuiteVerdict, near: str) -> Listing:
    """List a verdict's inputs, with the regressions and then B's clearest losses first."""
    threshold, causes = verdict.policy.confidence_threshold, verdict.regressions_by_input()
    confirmed = {found.input_id for found in verdict.regressions if found.confirmed}
    inputs = compared_inputs(verdict, near)
    rows = {
        item.id: _row(item, causes.get(item.id, []), item.id in confirmed, threshold)
        for item in inputs
    }
    inputs.sort(
        key=lambda item: (
            _READING_ORDER.index(rows[item.id].badge.text),
            -abs(_change_in_passing(*_passes_of(item))),
            -item.outcome.confidence if isinstance(item.outcome, InputVerdict) else 0,
        )
    )
    listing = Listing(rows=[rows[item.id] for item in inputs], filters=_FILTERS)
    if verdict.runs:
        listing.sides = [f"{x}: {run.name}" for x, run in zip("AB", verdict.runs, strict=True)]
    draw = draw_pairs(verdict, inputs)
    listing.offerable, listing.notes = draw.size, draw.notes
    places = {item.id: place for place, item in enumerate(inputs)}
    offers = {offered.input_id: offered.offer for offered in draw.first}
    listing.offers = [(places[o.input_id], o.digest, o.is_swapped) for o in draw.first]
    listing.details = (
        _detail(item, causes.get(item.id, []), offers.get(item.id), threshold) for item in inputs
    )
    return listing


def pair_listing(verdict: PairVerdict, near: str) -> Listing:
    """List the one pair of a verdict on two records."""
    views, tasks = [], set()
    for stored in verdict.inputs:
        side = Side(status="ok", response=stored.response, truncated=stored.truncated)
        transcript = Source(stored.path, near).trial("", 1, side).transcript
        views.append(side_view(side, transcript))
        if transcript:
            views[-1].error = transcript.failure
            tasks.add(transcript.task)
    badge = winner_badge(verdict.winner)
    opinions = [Opinion(badge, "", samples=verdict.details.samples)] if verdict.details else []
    task = tasks.pop() if len(tasks) == 1 else None
    return Listing(
        rows=[Row("pair", badge, "", [])],
        details=[Detail([TrialView(1, badge, views, opinions)], task, verdict.goal)],
        sides=[f"{x}: {side.path}" for x, side in zip("AB", verdict.inputs, strict=True)],
    )


def group_of(outcome: InputVerdict | NotCounted, threshold: int) -> str:
    """Name the filter that an input's verdict, or its lack of one, puts it in."""
    if isinstance(outcome, InputVerdict):
        return winner_badge(outcome.counted_as(threshold)).text
    return "No goal" if outcome.reason == "no goal" else NOT_JUDGED


def _row(item: Compared, regressions: list[str], is_confirmed: bool, threshold: int) -> Row:
    outcome, group = item.outcome, group_of(item.outcome, threshold)
    a, b = _passes_of(item)
    if isinstance(outcome, InputVerdict):
        opinion = _opinion(outcome, threshold)
        badge = opinion.badge
        remark = opinion.reason if group != "Tie" or outcome.winner == "tie" else opinion.note
    elif group == NOT_JUDGED:
        badge, remark = Badge(group, "caution"), str(outcome)
    else:
        badge, remark = _passing_badge(a, b), _first_failure(item)
    row = Row(
        item.id, badge, one_line(regressions[-1] if regressions else remark, REMARK_WIDTH), [group]
    )
    if is_confirmed:
        row.badge, row.filters = Badge("Regression", "bad"), [REGRESSIONS, group]
    elif regressions:
        row.badge, row.filters = Badge("Suspect", "caution"), [SUSPECTS, group]
    if not all(b):
        row.filters.append(_B_FAILED)
    if _change_in_passing(a, b):
        row.filters.append(_passing_badge(a, b).text)
    row.filters += sorted({f"Labelled {label}" for label in item.labels.values()})
    if not all(a + b):
        row.tally = f"A passed {sum(a)} of {len(a)}, B {sum(b)} of {len(b)}"
    row.tags = item.measured.tags if item.measured else []
    return row


def _passes_of(item: Compared) -> list[list[bool]]:
    return _passes(item.measured.all_trials() if item.measured else ([], []))


def _change_in_passing(a: list[bool], b: list[bool]) -> float:
    return sum(b) / len(b) - sum(a) / len(a) if a and b else 0


def _passes(sides: tuple[list[MeasuredTrial], list[MeasuredTrial]]) -> list[list[bool]]:
    return [
        [passed for t in trials if (passed := t.passed(is_baseline=letter == "A")) is not None]
        for letter, trials in zip("AB", sides, strict=True)
    ]


def _passing_badge(a: list[bool], b: list[bool]) -> Badge:
    """Sum up, by their passes, trials on which the judge has no say."""
    if not (a and b):
        return Badge("No goal")
    if lead := _change_in_passing(a, b):
        return Badge("B passes more", "B") if lead > 0 else Badge("B passes less", "A")
    return Badge("No change" if any(b) else "Both fail")


def _first_failure(item: Compared) -> str:
    for trial in item.measured.b if item.measured else ():
        failed = (f"{r.check}: {r.detail}" for r in trial.checks if r.status != "passed")
        if cause := trial.error or next(failed, None):
            return cause
    return ""


def _detail(item: Compared, regressions: list[str], offer: Offer | None, threshold: int) -> Detail:
    pairs = {number: item.pair(number) for number in item.numbers}
    transcripts = (trial.transcript for pair in pairs.values() for trial in pair)
    assignment = item.assignment(next((each.task for each in transcripts if each), None))
    trials = [_trial_view(item, number, pair, threshold) for number, pair in pairs.items()]
    for trial in trials:
        if label := item.labels.get(trial.number):
            trial.opinions.append(Opinion(winner_badge(label), "", by="People"))
    return Detail(
        trials,
        assignment.task,
        assignment.goal,
        assignment.expected,
        regressions,
        first_trial=_trial_to_show_first(item, pairs),
        offer=offer,
        media=item.sources[0].media(item.id) | item.sources[1].media(item.id),
    )


def _trial_to_show_first(item: Compared, pairs: dict[int, list[ComparedTrial]]) -> int | None:
    """Choose a trial that only B failed, or else a labelled one, or else the verdict's own."""
    for number, pair in pairs.items():
        if _pair_passes(pair) == (True, False):
            return number
    if item.labels:
        return next(iter(item.labels))
    if isinstance(item.outcome, InputVerdict):
        return item.outcome.trial or None
    return None


def _pair_passes(pair: list[ComparedTrial]) -> tuple[bool, ...]:
    """Say whether A and B passed, leaving out a side of which that is unknown."""
    a, b = ([trial.measured] if trial.measured else [] for trial in pair)
    return tuple(passed for side in _passes((a, b)) for passed in side)


def _trial_view(
    item: Compared, number: int, pair: list[ComparedTrial], threshold: int
) -> TrialView:
    sides = [
        side_view(t.side, t.transcript, t.measured.values if t.measured else None) for t in pair
    ]
    passes = _pair_passes(pair)
    badge = _PAIR_BADGES.get(passes, Badge(NOT_JUDGED))
    if judged := item.judged.get(number):
        opinion = _opinion(judged, threshold)
        # A side that alone failed is named, even if the judge preferred it.
        return TrialView(
            number, badge if len(set(passes)) == 2 else opinion.badge, sides, [opinion]
        )
    if item.lacks_goal(number):
        return TrialView(number, badge, sides, note="It has no goal, so no judge was asked.")
    why = item.why_unjudged(number)
    opinion = Opinion(Badge(NOT_JUDGED, "caution"), why[:1].upper() + why[1:])
    return TrialView(number, badge, sides, [opinion])


def _opinion(verdict: InputVerdict, threshold: int) -> Opinion:
    counted = verdict.counted_as(threshold)
    note = f"Confidence {verdict.confidence:.0f}" if verdict.samples else ""
    if counted != verdict.winner:
        note = (
            f"The judge preferred {verdict.winner}, but its confidence of "
            f"{int(verdict.confidence)} is under the threshold of {threshold}, so this "
            "counts as a tie."
        )
    return Opinion(winner_badge(counted), verdict.reasoning, note=note, samples=verdict.samples)
