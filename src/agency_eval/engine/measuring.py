"""Measuring trials: all that needs no model. Every command that reads trials comes through here."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from agency_eval.analysis.measurements import Measurement, Missing
from agency_eval.checks.applying import after_failure, apply_check, unmade
from agency_eval.checks.check import Check, CheckResult, Metric, MissingData, Subject
from agency_eval.checks.python import metric_value, refusal_of_stored
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import first_line
from agency_eval.core.settings import Show
from agency_eval.judges.assignments import assignment_of
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.showing import shown_of
from agency_eval.records.transcript import Transcript
from agency_eval.runs.file_patterns import require_guarded_files
from agency_eval.runs.reading import Run, find_suite, trial_in_file
from agency_eval.runs.trial import Trial
from agency_eval.suites.inputs import Input, digest, same_task

NOT_RECORDED = Missing("not recorded")
_FAILED = Missing("the agent failed")
_ADVICE = "pass the suite as --inputs"


class InputTrials(msgspec.Struct):
    """One input of one record or run, with its trials."""

    input: Input
    trials: list[Trial]
    is_trusted: bool
    """Whether `input` comes from the user's suite, and not from a run."""
    run: Run | None = None

    def reload(self, trial: Trial) -> Callable[[], Trial] | None:
        """Make a function that reads a trial again, so that it need not be kept."""
        return functools.partial(self.run.trial, self.input.id, trial.number) if self.run else None


def measure_trial(
    trial: Trial,
    item: Input,
    *,
    is_trusted: bool,
    show: Show = "auto",
    reload: Callable[[], Trial] | None = None,
) -> Trial:
    """Return a trial with its checks, its metrics and what it used, and without its transcript.

    With `reload`, nothing large is kept for the judge: it is read again when it is needed.
    """
    measured = trial.summed_up(item)
    measured.checks = check_trial(trial, item, item.checks, is_trusted=is_trusted)
    if (transcript := trial.transcript) is None:
        return measured
    measured.task = transcript.task
    measured.values = metrics_of(trial, item, is_trusted=is_trusted) | _resources(transcript)
    load = None if reload is None else lambda: reload().transcript
    measured.shown = shown_of(transcript, show, load)
    measured.response, measured.is_truncated = measured.shown.response, measured.shown.is_truncated
    return measured


def measure_trials(run: Run, item: Input, *, is_trusted: bool, show: Show) -> list[Trial]:
    """Measure every trial that a run has of an input."""
    if (stored := run.inputs.get(item.id)) is None:
        return [measure_stored(run, item, 1, is_trusted, show)]
    return [measure_stored(run, item, n, is_trusted, show) for n in sorted(stored.trials)]


def measure_stored(run: Run, item: Input, number: int, is_trusted: bool, show: Show) -> Trial:
    """Measure one trial of a run."""
    reload = functools.partial(run.trial, item.id, number)
    return measure_trial(reload(), item, is_trusted=is_trusted, show=show, reload=reload)


def metrics_of(trial: Trial, item: Input, *, is_trusted: bool) -> dict[str, Measurement]:
    """Return each of an input's metrics for one trial, by name."""
    if not item.metrics or trial.transcript is None:
        return {}
    if trial.summed_up(item).status != "ok":
        return {metric.name: _FAILED for metric in item.metrics}
    subject = Subject(trial.transcript, item, trial.left_files, is_trusted)
    return {metric.name: _metric(metric, subject) for metric in item.metrics}


def check_trial(
    trial: Trial, item: Input, checks: Sequence[Check], *, is_trusted: bool
) -> list[CheckResult]:
    """Make checks on one trial. If the agent failed, so do they all."""
    cause = first_line(trial.error)
    subject = None
    if trial.transcript is not None:
        subject = Subject(trial.transcript, item, trial.left_files, is_trusted)
    if trial.status == "failed":
        return [after_failure(check, subject, cause) for check in checks]
    if subject is None:
        return [unmade(check, cause) for check in checks]
    return [
        unmade(check, f"{refusal}; {_ADVICE}")
        if not is_trusted and (refusal := refusal_of_stored(check.python))
        else apply_check(check, subject)
        for check in checks
    ]


def inputs_in(
    source: StrPath, suite: StrPath | None, columns: Mapping[str, str]
) -> Iterator[InputTrials]:
    """Yield the inputs of a run, or the one of a record or a statelog, each with its trials."""
    if not os.path.isdir(source):
        if suite is not None:
            raise InputError("--inputs is for a run directory. Drop it.")
        yield InputTrials(Input(id=os.path.basename(source)), [trial_in_file(source)], False)
        return
    run = Run(source)
    current_suite = load_current_suite(suite, [run], columns)
    for input_id in run.inputs | dict(current_suite):
        if input_id in run.left_out:
            continue
        current, stored = current_suite.get(input_id), run.inputs.get(input_id)
        if current and stored and not same_task(stored.input, current):
            trials = [Trial("missing", error="its task or its files have changed since this run")]
        else:
            trials = run.trials(input_id)
        yield InputTrials(current or run.inputs[input_id].input, trials, current is not None, run)


def load_current_suite(
    suite: StrPath | None, runs: Sequence[Run], columns: Mapping[str, str]
) -> Mapping[str, Input]:
    """Load the suite that `--inputs` names, by id. It must have an input of the runs."""
    if suite is None:
        return {}
    from agency_eval.suites.loading import load_suite

    suite = find_suite(suite, *(os.path.dirname(os.path.abspath(run.path)) for run in runs))
    inputs = {item.id: item for item in load_suite(suite, columns)}
    if not any(input_id in inputs for run in runs for input_id in run.inputs):
        raise InputError(
            f"{suite}: has no input of {' or '.join(run.path for run in runs)}. Its first id is "
            f"{next(iter(inputs))!r}, and the run's is {next(iter(runs[0].inputs))!r}. "
            "Name the suite that was run, or give the inputs the same ids."
        )
    stored = (each.input for run in runs for each in run.inputs.values())
    known = {check.files_unchanged for item in stored for check in item.checks}
    require_guarded_files(
        (check, item)
        for item in inputs.values()
        for check in item.checks
        if check.files_unchanged not in known
    )
    return inputs


def observation_of(item: Input, assignment: Assignment | None = None) -> str:
    """Make a key that inputs with the same task, goal and files share, as they count as one.

    An imported input may need its `assignment`, as only its trials say what the task was.
    """
    assignment = assignment or assignment_of(item, item.goal or "")
    task = item.script if item.is_conversation or item.is_open_ended else assignment.task
    return digest(
        task or item.id, assignment.goal, item.files_digest or item.files, *item.conditions
    )[:16]


def _metric(metric: Metric, subject: Subject) -> Measurement:
    if not subject.is_trusted and (refusal := refusal_of_stored(metric.python)):
        return Missing(f"{refusal}; {_ADVICE}")
    try:
        return metric_value(metric, subject)
    except MissingData as missing:
        return Missing(str(missing))


def _resources(transcript: Transcript) -> dict[str, Measurement]:
    made_no_call = transcript.is_traced and not (
        transcript.has_llm_calls or transcript.record.reported
    )
    values: dict[str, Measurement] = {}
    for name, resource in RESOURCES.items():
        amount = 0 if made_no_call and resource.is_from_llm_calls else resource.read(transcript)
        values[name] = NOT_RECORDED if amount is None else amount
    return values
