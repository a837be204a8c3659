"""The inputs of a run as a suite, so that what it was asked can be asked again."""

from pathlib import Path

import msgspec

from agency_eval.checks.python import refusal_of_stored
from agency_eval.core.errors import InputError
from agency_eval.core.files import read_json
from agency_eval.core.messages import warn
from agency_eval.suites.inputs import Input


class _Config(msgspec.Struct):
    inputs: list[Input]


def inputs_of_run(run: Path) -> list[Input]:
    """Read a run's inputs, without its imported scores or any code that it could bring."""
    inputs = read_json(run / "config.json", _Config, "a run's config.json").inputs
    for item in inputs:
        if item.task is None and not item.is_conversation:
            raise InputError(f"{run}: the input {item.id} has no task. Import it with one.")
        checks = [check for check in item.checks if not check.score_passed]
        metrics = [metric for metric in item.metrics if metric.python]
        item.checks = [c for c in checks if not (c.command or refusal_of_stored(c.python))]
        item.metrics = [metric for metric in metrics if not refusal_of_stored(metric.python)]
        if (checks, metrics) != (item.checks, item.metrics):
            warn(f"{run}: its commands, and functions from outside the project, are left out.")
        item.is_open_ended = False
    return inputs
