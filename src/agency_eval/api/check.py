"""`agency eval check`."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Unpack

import msgspec
from msgspec import UNSET

from agency_eval.analysis.one_run import reliability
from agency_eval.api.driver import Job, command
from agency_eval.api.measuring import InputTrials, check_trial, inputs_in, statements_of
from agency_eval.api.result_paths import check_result_path
from agency_eval.api.statements import Statement, batches_for
from agency_eval.checks.check import Check
from agency_eval.checks.loading import CheckLike, load_checks
from agency_eval.core.clock import timestamp
from agency_eval.core.columns import named_columns
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.settings import Show, SuiteAndJudgeOptions, judge_settings
from agency_eval.judges.showing import shown_of
from agency_eval.models.protocol import Model
from agency_eval.results.kinds import CheckedInput, CheckedTrial, CheckReport
from agency_eval.runs.file_patterns import require_guarded_files
from agency_eval.runs.reading import Run, Trial, find_run


@command
def check(
    source: StrPath,
    checks: StrPath | Iterable[CheckLike] | None = None,
    *,
    inputs: StrPath | None = None,
    runs_dir: StrPath | None = None,
    out: StrPath | None = None,
    judge: str | Model | None = None,
    **options: Unpack[SuiteAndJudgeOptions],
) -> Job[CheckReport]:
    """Apply checks to every trial of a run, or to a record or a statelog.

    Args:
        source: The run, record or statelog. A run's inputs bring their own checks.
        checks: More checks for every input, as a file or a list.
        inputs: A suite whose checks replace those stored with the run.
        runs_dir: Where to look for a run that is named by its id. The default is "runs".
        out: Where to write the result, if anywhere.
        judge: `PROVIDER:MODEL`, or a model of your own. Only `meets` checks need one.
        options: The judge's other settings, named as their flags are.

    Example:
        assert check("runs/new", [{"toolNotCalled": "refund"}]).passed
    """
    source = find_run(source, runs_dir)
    check_result_path(out, [source, checks, inputs])
    extra = [] if checks is None else load_checks(checks)
    for name in options.keys() - SuiteAndJudgeOptions.__optional_keys__:
        raise TypeError(f"check() got an unexpected keyword argument {name!r}")
    settings = functools.cache(lambda: judge_settings(judge, options))
    job = _Checking(
        source, inputs_in(source, inputs, named_columns(options)), extra, lambda: settings().show
    )
    if job.statements:
        from agency_eval.judges.judge import Judge

        job.judges = [Judge(judge, settings())]
        job.batches = batches_for(job.judges[0], job.statements)
    if not job.trials:
        raise InputError(
            f"{source}: there are no checks to apply. Pass --checks FILE, "
            "or add `checks` to the suite."
        )
    job.out = out
    return job


def check_own_run(path: StrPath) -> CheckReport | None:
    """Apply the checks of a run that was just made from the user's suite, without a judge."""
    run = Run(path)
    inputs = (stored.input for stored in run.inputs.values() if stored.input.checks)
    entries = (InputTrials(item, run.trials(item.id), True, run) for item in inputs)
    job = _Checking(path, entries, [], lambda: "answer")
    for statement in job.statements:
        statement.result.detail = f"ask the judge with `agency eval check {run.name}`"
    return job.conclude() if job.trials else None


class _Checking(Job[CheckReport]):
    def __init__(
        self,
        source: StrPath,
        inputs: Iterable[InputTrials],
        extra: list[Check],
        show: Callable[[], Show],
    ) -> None:
        self._source, self._extra, self._show = os.fspath(source), extra, show
        self.statements: list[Statement] = []
        self.trials: dict[str, list[CheckedTrial]] = {}
        watched = []
        for entry in inputs:
            if entry.input.checks or extra:
                self.trials[entry.input.id] = [self._check(entry, trial) for trial in entry.trials]
            if any(trial.workdir for trial in entry.trials):
                watched.append(entry.input)
        results = (r for trials in self.trials.values() for t in trials for r in t.results)
        # A pattern that caught a new file is no mistake.
        caught = {result.check for result in results if result.status == "failed"} if extra else ()
        passed = (check for check in extra if check.label not in caught)
        require_guarded_files((check, item) for check in passed for item in watched)

    def _check(self, entry: InputTrials, trial: Trial) -> CheckedTrial:
        item, transcript = entry.input, trial.transcript
        results = check_trial(trial, item, item.checks, is_trusted=entry.is_trusted)
        if self._extra:
            results += check_trial(trial, item, self._extra, is_trusted=True)
        if transcript and any(result.status == "unjudged" for result in results):
            item = msgspec.structs.replace(item, checks=item.checks + self._extra)
            reload = entry.reload(trial)
            shown = shown_of(transcript, self._show(), reload and (lambda: reload().transcript))
            self.statements += statements_of(item, results, shown, transcript.task)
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
        for judge in self.judges:
            report.judge, report.usage = judge.name, judge.session.usage
            report.stopped = judge.session.stopped or UNSET
        return report


def _summed_up(input_id: str, trials: list[CheckedTrial]) -> CheckedInput:
    if len(trials) == 1:
        return CheckedInput(input_id, trials[0].results)
    shown = next((trial for trial in trials if not trial.passed), trials[0])
    rate = sum(trial.passed for trial in trials) / len(trials)
    return CheckedInput(input_id, shown.results, rate, trials)
