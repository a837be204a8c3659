"""`agency eval score`."""

import os
import statistics
from collections.abc import Sequence
from typing import Literal, Unpack

from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress, first_line
from agency_eval.core.sync import blocking, collect, finish_all
from agency_eval.judging.answers import answer_of, brief_of, observation_of
from agency_eval.judging.jobs import check_result_path, run_job
from agency_eval.judging.judge import Judge, JudgeOptions
from agency_eval.judging.rubrics import Criterion, load_rubric
from agency_eval.judging.sections import Brief
from agency_eval.judging.subjects import Subject, subjects
from agency_eval.judging.verdicts import Side, Stored
from agency_eval.models.protocol import CallError, Model, StopError, Usage
from agency_eval.stats.summaries import mean_interval


class CriterionScore(Stored):
    name: str
    weight: float
    score: float
    explanation: str


class ScoredInput(Stored, kw_only=True):
    input_id: str
    task: str | None
    goal: str
    output: Side
    score: float | None = None
    """None when it could not be scored, and `note` says why."""
    note: str | None = None
    criteria: list[CriterionScore] = []


class ScoreReport(Stored, kw_only=True):
    scores_version: Literal[1] = 1
    generated_at: str
    source: str
    judge: str
    usage: Usage
    stopped: str | None
    judge_failures: list[str]
    complete: bool
    mean: float | None
    interval: tuple[float, float] | None
    alpha: float
    min_score: float | None
    passed: bool | None
    """Whether the mean reaches `min_score` even with each unscored input as 0."""
    per_input: list[ScoredInput]


class _Item(Stored):
    scored: ScoredInput
    brief: Brief
    observation: str
    problem: str | None


async def score_async(
    source: StrPath,
    *,
    goal: str | None = None,
    rubric: StrPath | None = None,
    inputs: StrPath | None = None,
    min_score: float | None = None,
    out: StrPath | None = None,
    judge: str | Model | None = None,
    on_progress: Progress | None = None,
    **options: Unpack[JudgeOptions],
) -> ScoreReport:
    """Rate a record, a statelog or a run from 0 to 100, against goals or a rubric."""
    if min_score is not None and not 0 <= min_score <= 100:
        raise InputError("--min-score must be from 0 to 100.")
    check_result_path(out, [source, rubric, inputs, options.get("judge_instructions")])
    criteria = load_rubric(rubric) if rubric else []
    items = await collect(
        _item(subject, goal, bool(criteria)) for subject in subjects(source, inputs)
    )
    if all(item.problem for item in items):
        raise InputError(
            f"{source}: nothing can be scored ({items[0].problem}). "
            "It needs a finished input, and a goal, --goal or --rubric."
        )
    chosen, failures = Judge(judge, options), list[str]()

    async def work(item: _Item) -> None:
        try:
            await _rate(chosen, item.scored, item.brief, criteria)
        except CallError as error:
            item.scored.note = f"judge failed: {error}"
            failures.append(str(error))
        except StopError:
            pass

    waiting = [item for item in items if not item.problem and item.scored.score is None]
    return await run_job(
        [chosen.session],
        lambda: chosen.each(waiting, work, on_progress),
        lambda: _report(os.fspath(source), chosen, items, min_score, failures),
        out,
    )


score = blocking(score_async)


async def _rate(
    judge: Judge, scored: ScoredInput, brief: Brief, criteria: Sequence[Criterion]
) -> None:
    """Each criterion is a call of its own, so that a good impression on one can't lift the rest."""
    texts: Sequence[str | None] = [criterion.text for criterion in criteria] if criteria else [None]
    grades = await finish_all(judge.rate(brief, scored.output.response, text) for text in texts)
    scored.criteria = [
        CriterionScore(criterion.name, criterion.weight, grade.score, grade.explanation)
        for criterion, grade in zip(criteria or [Criterion("goal")], grades, strict=True)
    ]
    weights = [criterion.weight for criterion in scored.criteria]
    scored.score = round(statistics.fmean([grade.score for grade in grades], weights), 6)
    scored.note = None


def _item(subject: Subject, goal: str | None, has_rubric: bool) -> _Item:
    item, answer = subject.input, answer_of(subject.attempt)
    brief = brief_of(item, goal or item.goal or "", answer.asked)
    scored = ScoredInput(input_id=item.id, task=brief.task, goal=brief.goal, output=answer.side)
    cause, problem = first_line(answer.side.error_message), None
    if answer.side.status == "failed":
        scored.score, scored.note = 0, f"the agent failed: {cause}"
    elif answer.side.status == "missing" or not (brief.goal or has_rubric):
        scored.note = problem = cause or "no goal"
    else:
        scored.note = "not reached"
    return _Item(scored, brief, observation_of(item, brief), problem)


def _report(
    source: str, judge: Judge, items: list[_Item], min_score: float | None, failures: list[str]
) -> ScoreReport:
    groups: dict[str, list[float | None]] = {}
    for item in items:
        groups.setdefault(item.observation, []).append(item.scored.score)
    known = ([score for score in scores if score is not None] for scores in groups.values())
    means = [statistics.fmean(scores) for scores in known if scores]
    at_worst = statistics.fmean(
        statistics.fmean(s or 0 for s in scores) for scores in groups.values()
    )
    return ScoreReport(
        generated_at=timestamp(),
        source=source,
        judge=judge.name,
        usage=judge.session.usage,
        stopped=judge.session.stopped,
        judge_failures=failures,
        complete=all(item.scored.score is not None for item in items),
        mean=round(statistics.fmean(means), 6) if means else None,
        interval=mean_interval(means, judge.settings.alpha),
        alpha=judge.settings.alpha,
        min_score=min_score,
        passed=None if min_score is None else bool(means) and round(at_worst, 6) >= min_score,
        per_input=[item.scored for item in items],
    )
