"""`agency eval check`."""

import os
from collections.abc import Iterable

from agency_eval.analysis.one_run import reliability
from agency_eval.api.driver import Job, check_result_path, command
from agency_eval.api.measuring import InputTrials, check_trial, inputs_in
from agency_eval.checks.check import Check
from agency_eval.checks.loading import CheckLike, load_checks
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.results.kinds import CheckedInput, CheckedTrial, CheckReport
from agency_eval.runs.reading import Run, find_run


@command
def check(
    source: StrPath,
    checks: StrPath | Iterable[CheckLike] | None = None,
    *,
    inputs: StrPath | None = None,
    runs_dir: StrPath | None = None,
    out: StrPath | None = None,
) -> Job[CheckReport]:
    """Apply checks to every trial of a run, or to a record or a statelog.

    Args:
        source: The run, record or statelog. A run's inputs bring their own checks.
        checks: More checks for every input, as a file or a list.
        inputs: A suite whose checks replace those stored with the run.
        runs_dir: Where to look for a run that is named by its id. The default is "runs".
        out: Where to write the result, if anywhere.

    Example:
        assert check("runs/new", [{"toolNotCalled": "refund"}]).passed
    """
    source = find_run(source, runs_dir)
    check_result_path(out, [source, checks, inputs])
    extra = [] if checks is None else load_checks(checks)
    job = _Checking(source, inputs_in(source, inputs), extra)
    if not job.trials:
        raise InputError(
            f"{source}: there are no checks to apply. Pass --checks FILE, "
            "or add `checks` to the suite."
        )
    job.out = out
    return job


def check_own_run(path: StrPath) -> CheckReport | None:
    """Apply the checks of a run that was just made from the user's suite, if it has any."""
    run = Run(path)
    inputs = (stored.input for stored in run.inputs.values() if stored.input.checks)
    job = _Checking(path, (InputTrials(item, run.trials(item.id), True) for item in inputs), [])
    return job.conclude() if job.trials else None


class _Checking(Job[CheckReport]):
    def __init__(self, source: StrPath, inputs: Iterable[InputTrials], extra: list[Check]) -> None:
        self._source = os.fspath(source)
        self.trials = {
            entry.input.id: _check_input(entry, extra)
            for entry in inputs
            if entry.input.checks or extra
        }

    def conclude(self) -> CheckReport:
        report = CheckReport(
            generated_at=timestamp(),
            source=self._source,
            passed=all(trial.passed for trials in self.trials.values() for trial in trials),
            per_input=[_summed_up(input_id, trials) for input_id, trials in self.trials.items()],
        )
        if any(len(trials) > 1 for trials in self.trials.values()):
            passes = {i: [trial.passed for trial in trials] for i, trials in self.trials.items()}
            report.reliability = reliability(passes)
        return report


def _check_input(entry: InputTrials, extra: list[Check]) -> list[CheckedTrial]:
    item, checked = entry.input, []
    for trial in entry.trials:
        results = check_trial(trial, item, item.checks, is_trusted=entry.is_trusted)
        results += check_trial(trial, item, extra, is_trusted=True)
        passed = all(result.status == "passed" for result in results)
        checked.append(CheckedTrial(trial.number, passed, results))
    return checked


def _summed_up(input_id: str, trials: list[CheckedTrial]) -> CheckedInput:
    if len(trials) == 1:
        return CheckedInput(input_id, trials[0].results)
    shown = next((trial for trial in trials if not trial.passed), trials[0])
    rate = sum(trial.passed for trial in trials) / len(trials)
    return CheckedInput(input_id, shown.results, rate, trials)
