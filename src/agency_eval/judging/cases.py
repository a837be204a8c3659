"""Pairing up the inputs of two runs, and finding those that can't be compared."""

import itertools
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import UNSET

from agency_eval.checks.check import Check
from agency_eval.core.messages import first_line
from agency_eval.judging.answers import Answer, answer_of, brief_of, check_attempt, observation_of
from agency_eval.judging.sections import Brief
from agency_eval.judging.verdicts import NotCounted, Regression
from agency_eval.runs.inputs import Input, same_task
from agency_eval.runs.reading import Run


class Case(msgspec.Struct):
    input_id: str
    brief: Brief
    observation: str
    a: Answer
    b: Answer
    problem: NotCounted | None

    @property
    def needs_judge(self) -> bool:
        a, b = self.a.side, self.b.side
        return a.status == b.status == "ok" and a.response != b.response


def input_ids(runs: list[Run], today: Mapping[str, Input]) -> list[str]:
    """An input that has left today's suite is kept only if every run has it."""
    ids = dict.fromkeys([*(input_id for run in runs for input_id in run.inputs), *today])
    return [i for i in ids if not today or i in today or all(i in run.inputs for run in runs)]


def load_cases(run_a: Run, run_b: Run, today: Mapping[str, Input]) -> Iterator[Case]:
    for input_id in input_ids([run_a, run_b], today):
        current = today.get(input_id)
        known = [current] if current else stored_inputs(input_id, run_b, run_a)
        checks: dict[str, Check] = {c.label: c for item in known for c in item.checks}
        answers = []
        for run in (run_a, run_b):
            attempt = run.attempt(input_id)
            results = check_attempt(
                attempt,
                list(checks.values()),
                known[0].expected if known else UNSET,
                trust_python=bool(current),
            )
            answers.append(answer_of(attempt, results))
        yield make_case(input_id, (run_a, run_b), (answers[0], answers[1]), current)


def stored_inputs(input_id: str, *runs: Run) -> list[Input]:
    return [run.inputs[input_id].input for run in runs if input_id in run.inputs]


def make_case(
    input_id: str, runs: tuple[Run, Run], answers: tuple[Answer, Answer], current: Input | None
) -> Case:
    stored = stored_inputs(input_id, *runs)
    versions = [current, *stored] if current else stored
    item = next((version for version in versions if version.goal), versions[0])
    a, b = answers
    brief = brief_of(item, item.goal or "", a.asked if a.asked == b.asked else None)
    problem = _absence(input_id, runs, answers) or _mismatch(input_id, versions, item is current)
    if problem is None and not brief.goal and a.side.status == b.side.status == "ok":
        problem = NotCounted(input_id, "no goal")
    return Case(input_id, brief, observation_of(item, brief), a, b, problem)


def _absence(
    input_id: str, runs: tuple[Run, Run], answers: tuple[Answer, Answer]
) -> NotCounted | None:
    missing = [answer.side.status == "missing" for answer in answers]
    if not any(missing):
        return None
    stored = [run.inputs.get(input_id) for run in runs]
    unrun = [
        lacks and not (entry and entry.was_reported)
        for lacks, entry in zip(missing, stored, strict=True)
    ]
    if all(unrun):
        return NotCounted(input_id, "never run")
    if any(unrun):
        return NotCounted(input_id, "in one run only", f"{'AB'[unrun.index(True)]} lacks it")
    side = missing.index(True)
    return NotCounted(input_id, "files lost", f"{'AB'[side]}: {answers[side].side.error_message}")


def _mismatch(input_id: str, versions: list[Input], has_todays_goal: bool) -> NotCounted | None:
    def differ(values: list[object]) -> bool:
        given = [value for value in values if value is not None and value is not UNSET]
        return any(value != given[0] for value in given)

    if not all(itertools.starmap(same_task, itertools.combinations(versions, 2))):
        return NotCounted(input_id, "task differs", "its task or its files changed")
    if not has_todays_goal and (
        differ([v.goal for v in versions]) or differ([v.expected for v in versions])
    ):
        return NotCounted(input_id, "goal differs", "pass --inputs SUITE to use today's")
    return None


def regressions(case: Case) -> list[Regression]:
    a, b = case.a.side, case.b.side
    if (
        a.status != "ok"
        or b.status == "missing"
        or (case.problem and case.problem.reason == "task differs")
    ):
        return []
    if b.status == "failed":
        return [Regression(case.input_id, None, first_line(b.error_message))]
    return [
        Regression(case.input_id, now.check, now.detail)
        for before, now in zip(a.checks or [], b.checks or [], strict=True)
        if before.status == "passed" and now.status != "passed"
    ]
