"""The job of `check`."""

import itertools
import os
import statistics
from collections.abc import Iterable

import msgspec
from msgspec import UNSET

from agency_eval.analysis.one_run import reliability
from agency_eval.checks.check import Check
from agency_eval.core.clock import timestamp
from agency_eval.core.files import StrPath
from agency_eval.core.measurement import Measurement, Missing
from agency_eval.core.settings import Show
from agency_eval.engine.measuring import InputTrials, check_trial, metrics_of
from agency_eval.engine.statements import Statement, statements_of
from agency_eval.engine.stored_job import StoredJob
from agency_eval.judges.showing import shown_of
from agency_eval.results.kinds import CheckedInput, CheckedTrial, CheckReport, MetricMean
from agency_eval.runs.file_patterns import require_guarded_files
from agency_eval.runs.reading import Run
from agency_eval.runs.trial import Trial
from agency_eval.suites.inputs import Input


def check_own_run(path: StrPath) -> CheckReport | None:
    """Apply the checks and metrics of a run just made from the user's suite, without a judge."""
    run = Run(path)
    inputs = (
        stored.input
        for stored in run.inputs.values()
        if stored.input.checks or stored.input.metrics
    )
    entries = (InputTrials(item, run.trials(item.id), True, run) for item in inputs)
    job = Checking(path, entries, [], "answer")
    for statement in job.statements:
        statement.result.detail = f"ask the judge with `agency eval check {run.name}`"
    return job.conclude() if job.trials or job.metrics else None


class Checking(StoredJob[CheckReport]):
    def __init__(
        self,
        source: StrPath,
        inputs: Iterable[InputTrials],
        extra: list[Check],
        show: Show,
    ) -> None:
        self._source, self._extra, self._show = os.fspath(source), extra, show
        self.statements: list[Statement] = []
        self.trials: dict[str, list[CheckedTrial]] = {}
        self.metrics: dict[str, list[list[Measurement]]] = {}
        """For each metric, each input's measurements."""
        watched = []
        for entry in inputs:
            if entry.input.checks or extra:
                self.trials[entry.input.id] = [self._check(entry, trial) for trial in entry.trials]
            self._measure(entry)
            if any(trial.workdir for trial in entry.trials):
                watched.append(entry.input)
        self._require_guarded_files(watched)

    def _measure(self, entry: InputTrials) -> None:
        values = [metrics_of(t, entry.input, is_trusted=entry.is_trusted) for t in entry.trials]
        for name in (metric.name for metric in entry.input.metrics):
            self.metrics.setdefault(name, []).append([each[name] for each in values if each])

    def _require_guarded_files(self, inputs: list[Input]) -> None:
        """Refuse an added check whose pattern matches no file, unless it caught a new one."""
        if not self._extra:
            return
        trials = (trial for trials in self.trials.values() for trial in trials)
        caught = {r.check for trial in trials for r in trial.results if r.status == "failed"}
        unproven = [check for check in self._extra if check.label not in caught]
        require_guarded_files(itertools.product(unproven, inputs))

    def _check(self, entry: InputTrials, trial: Trial) -> CheckedTrial:
        item, transcript = entry.input, trial.transcript
        results = check_trial(trial, item, item.checks, is_trusted=entry.is_trusted)
        if self._extra:
            results += check_trial(trial, item, self._extra, is_trusted=True)
        if transcript and any(result.status == "unjudged" for result in results):
            item = msgspec.structs.replace(item, checks=item.checks + self._extra)
            reload = entry.reload(trial)
            shown = shown_of(transcript, self._show, reload and (lambda: reload().transcript))
            measured = Trial(trial.status, task=transcript.task, checks=results, shown=shown)
            self.statements += statements_of(item, [measured])
        return CheckedTrial(trial.number, False, results)

    def conclude(self) -> CheckReport:
        for trial in (trial for trials in self.trials.values() for trial in trials):
            trial.passed = all(result.status == "passed" for result in trial.results)
        report = CheckReport(
            generated_at=timestamp(),
            source=self._source,
            passed=all(trial.passed for trials in self.trials.values() for trial in trials),
            per_input=[_summed_up(input_id, trials) for input_id, trials in self.trials.items()],
        )
        if any(len(trials) > 1 for trials in self.trials.values()):
            passes = {i: [trial.passed for trial in trials] for i, trials in self.trials.items()}
            report.reliability = reliability(passes)
        report.metrics = list(itertools.starmap(_mean, self.metrics.items())) or UNSET
        for judge in self.judges:
            report.judge, report.usage = judge.name, judge.session.usage
            report.stopped = judge.session.stopped or UNSET
        return report


def _mean(name: str, inputs: list[list[Measurement]]) -> MetricMean:
    known = ([value for value in trials if not isinstance(value, Missing)] for trials in inputs)
    means = [statistics.fmean(values) for values in known if values]
    missing = (value.reason for trials in inputs for value in trials if isinstance(value, Missing))
    return MetricMean(
        name, statistics.fmean(means) if means else None, len(means), next(missing, None)
    )


def _summed_up(input_id: str, trials: list[CheckedTrial]) -> CheckedInput:
    if len(trials) == 1:
        return CheckedInput(input_id, trials[0].results)
    shown = next((trial for trial in trials if not trial.passed), trials[0])
    rate = sum(trial.passed for trial in trials) / len(trials)
    return CheckedInput(input_id, shown.results, rate, trials)
