"""The attempts in one record, statelog or run, for the commands that take any of those."""

import os
from collections.abc import Iterator

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.judging.answers import attempt_in_file, todays_inputs
from agency_eval.runs.inputs import Input, same_task
from agency_eval.runs.reading import Attempt, Run


class Subject(msgspec.Struct):
    input: Input
    attempt: Attempt
    is_from_today: bool
    """Whether `input` comes from the user's suite, and not from the run."""


def subjects(source: StrPath, suite: StrPath | None) -> Iterator[Subject]:
    if not os.path.isdir(source):
        if suite is not None:
            raise InputError("--inputs is for a run directory. Drop it.")
        yield Subject(Input(id=os.path.basename(source)), attempt_in_file(source), False)
        return
    run, today = Run(source), todays_inputs(suite)
    for input_id in run.inputs | dict(today):
        current, stored = today.get(input_id), run.inputs.get(input_id)
        attempt = run.attempt(input_id)
        if current and stored and not same_task(stored.input, current):
            attempt = Attempt("missing", error="its task or its files have changed since this run")
        yield Subject(current or run.inputs[input_id].input, attempt, current is not None)
