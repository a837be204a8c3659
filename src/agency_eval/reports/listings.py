"""The HTML page's inputs, for a run, its checks, its scores or a calibration."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from agency_eval.core.messages import one_line
from agency_eval.reports.calibration_summary import judges_best_first
from agency_eval.reports.entries import (
    REMARK_WIDTH,
    Badge,
    Detail,
    Listing,
    Opinion,
    Row,
    TrialView,
    passed_badge,
    winner_badge,
)
from agency_eval.reports.run_summary import checked_trials, failure_of, missed_checks
from agency_eval.reports.summaries import LOW_SCORE, weakest_point
from agency_eval.reports.transcripts import (
    Source,
    assignment_in,
    logged_side_view,
    side_of,
    side_view,
)
from agency_eval.reports.verdict_listing import pair_listing, suite_listing
from agency_eval.results.kinds import (
    Calibration,
    CalibrationPair,
    CheckedInput,
    CheckedTrial,
    CheckReport,
    Ranking,
    ScoredInput,
    ScoreReport,
)
from agency_eval.results.loading import Result
from agency_eval.results.overview import InputOverview, RunOverview
from agency_eval.results.verdicts import PairVerdict, SuiteVerdict

T = TypeVar("T")
_PASSING = ("Failed", "Flaky", "Unknown", "Passed", "Finished")
_SCORING = ("Not scored", f"Under {LOW_SCORE}", f"{LOW_SCORE} or more")
_AGREEING = ("Disagrees", "Not judged", "Agrees")


def listing_of(result: Result, near: str) -> Listing:
    """List the inputs of a result of any kind. Its runs are looked for in `near` too."""
    match result:
        case SuiteVerdict():
            return suite_listing(result, near)
        case PairVerdict():
            return pair_listing(result, near)
        case CheckReport():
            return _checks_listing(result, Source(result.source, near))
        case RunOverview():
            return _run_listing(result, Source(result.path, near))
        case ScoreReport():
            return _scores_listing(result, Source(result.source, near))
        case Calibration():
            return _calibration_listing(result)
        case Ranking():
            return Listing()


def _in_order(
    items: Sequence[T],
    row_of: Callable[[T], Row],
    detail_of: Callable[[T], Detail],
    filters: Sequence[str],
) -> Listing:
    """List items in the order of their rows' first filters."""
    entries = [(row_of(item), item) for item in items]
    entries.sort(key=lambda entry: filters.index(entry[0].filters[0]))
    details = (detail_of(item) for _, item in entries)
    return Listing(rows=[row for row, _ in entries], details=details, filters=filters)


def _passing_row(
    input_id: str, passes: list[bool | None], problem: str, tags: list[str], has_checks: bool = True
) -> Row:
    known = [passed for passed in passes if passed is not None]
    badge = passed_badge(all(known) if known else None, has_checks)
    if any(known) and not all(known):
        badge = Badge("Flaky", "caution")
    row = Row(input_id, badge, one_line(problem, REMARK_WIDTH), [badge.text], tags)
    if len(passes) > 1:
        row.tally = f"{'Passed' if has_checks else 'Finished'} {sum(known)} of {len(passes)}"
    return row


def _first_failed(trials: list[TrialView]) -> int | None:
    return next((trial.number for trial in trials if trial.badge.tone == "bad"), None)


def _tags(source: Source, input_id: str) -> list[str]:
    return item.tags if (item := source.input(input_id)) else []


def _checks_listing(report: CheckReport, source: Source) -> Listing:
    def row(item: CheckedInput) -> Row:
        passes = [_passed(trial) for trial in checked_trials(item)]
        tags = _tags(source, item.input_id)
        return _passing_row(item.input_id, passes, missed_checks(item.results), tags)

    def detail(item: CheckedInput) -> Detail:
        views, recorded_task = [], None
        for checked in checked_trials(item):
            trial = source.trial(item.input_id, checked.trial)
            side = side_of(trial)
            side.checks = checked.results
            if trial.transcript:
                recorded_task = recorded_task or trial.transcript.task
            badge = passed_badge(_passed(checked))
            views.append(TrialView(checked.trial, badge, [side_view(side, trial.transcript)]))
        assignment = assignment_in(source.input(item.input_id), recorded_task)
        return Detail(
            views,
            assignment.task,
            assignment.goal,
            assignment.expected,
            first_trial=_first_failed(views),
            media=assignment.load_media(),
        )

    return _in_order(report.per_input, row, detail, _PASSING)


def _passed(trial: CheckedTrial) -> bool | None:
    statuses = {result.status for result in trial.results} - {"passed"}
    return None if statuses == {"unjudged"} else not statuses


def _run_listing(run: RunOverview, source: Source) -> Listing:
    def row(item: InputOverview) -> Row:
        remark = next(filter(None, map(failure_of, item.trials)), item.task or "")
        passes, has_checks = [t.passed for t in item.trials], any(t.checks for t in item.trials)
        return _passing_row(item.input_id, passes, remark, item.tags, has_checks)

    def detail(item: InputOverview) -> Detail:
        views = []
        for trial in item.trials:
            transcript = source.trial(item.input_id, trial.trial, trial).transcript
            side = side_view(trial, transcript, trial.values)
            badge = passed_badge(trial.passed, bool(trial.checks))
            views.append(TrialView(trial.trial, badge, [side]))
        return Detail(
            views,
            item.task,
            item.goal,
            item.expected,
            first_trial=_first_failed(views),
            media=source.media(item.input_id),
        )

    return _in_order(run.per_input, row, detail, _PASSING)


def _scores_listing(report: ScoreReport, source: Source) -> Listing:
    def row(item: ScoredInput) -> Row:
        group = _SCORING[0 if item.score is None else 1 if item.score < LOW_SCORE else 2]
        remark = one_line(weakest_point(item), REMARK_WIDTH)
        return Row(item.input_id, _score_badge(item), remark, [group], _tags(source, item.input_id))

    def trial_view(item: ScoredInput) -> TrialView:
        badge, number = _score_badge(item), item.trial or 1
        transcript = source.trial(item.input_id, number, item.output).transcript
        opinion = Opinion(badge, item.note or "", criteria=item.criteria)
        return TrialView(number, badge, [side_view(item.output, transcript)], [opinion])

    def detail(item: ScoredInput) -> Detail:
        trials = list(map(trial_view, item.trials or [item]))
        expected = assignment_in(source.input(item.input_id), None).expected
        return Detail(
            trials,
            item.task,
            item.goal,
            expected,
            first_trial=item.trial or None,
            media=source.media(item.input_id),
        )

    lowest_first = sorted(report.per_input, key=lambda item: item.score or 0)
    return _in_order(lowest_first, row, detail, _SCORING)


def _score_badge(item: ScoredInput) -> Badge:
    if item.score is None:
        return Badge("Not scored", "caution")
    return Badge(f"Score {item.score:.0f}", "bad" if item.score < LOW_SCORE else "good")


def _calibration_listing(calibration: Calibration) -> Listing:
    """List the labelled pairs, by whether the best judge agrees with their labels."""
    order = judges_best_first(calibration)

    def opinions(pair: CalibrationPair) -> Iterator[Opinion]:
        for index in order:
            judge, verdict = calibration.judges[index], pair.verdicts[index]
            if verdict is None:
                reason = judge.failed.get(pair.id, "It stopped before this pair.")
                yield Opinion(Badge("Not judged", "caution"), reason, judge.judge)
            else:
                agrees = verdict.winner == pair.label
                badge = Badge("Agrees", "good") if agrees else Badge("Disagrees", "bad")
                note = (
                    f"Labelled {pair.label}, and judged {verdict.winner} "
                    f"with confidence {verdict.confidence:.0f}"
                )
                yield Opinion(badge, verdict.reasoning, judge.judge, note)

    seen = Counter[str]()

    def row(pair: CalibrationPair) -> Row:
        seen[pair.id] += 1  # A file of labels may repeat an id, and each pair needs an address.
        name = pair.id if seen[pair.id] == 1 else f"{pair.id} ({seen[pair.id]})"
        best = next(opinions(pair))
        remark = one_line(pair.task or pair.goal, REMARK_WIDTH)
        return Row(name, best.badge, remark, [best.badge.text], tally=f"Labelled {pair.label}")

    def detail(pair: CalibrationPair) -> Detail:
        sides = [
            logged_side_view(pair.a, pair.entries_a, pair.log_a),
            logged_side_view(pair.b, pair.entries_b, pair.log_b),
        ]
        trial = TrialView(1, winner_badge(pair.label), sides, list(opinions(pair)))
        return Detail([trial], pair.task, pair.goal, pair.expected)

    return _in_order(calibration.per_pair, row, detail, _AGREEING)
