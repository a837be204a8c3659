"""The inputs of a run as a suite, so that what it was asked can be asked again."""

from pathlib import Path

import msgspec

from agency_eval.checks.python import refusal_of_stored
from agency_eval.core.errors import InputError
from agency_eval.core.files import read_json
from agency_eval.core.messages import warn
from agency_eval.suites.attachments import kept_in
from agency_eval.suites.inputs import Input


class _Config(msgspec.Struct):
    inputs: list[Input]


def inputs_of_run(run: Path) -> list[Input]:
    """Read a run's inputs, without its imported scores or any code that it could bring."""
    inputs = read_json(run / "config.json", _Config, "a run's config.json").inputs
    for item in inputs:
        if item.task is None and not item.is_conversation:
            raise InputError(f"{run}: the input {item.id} has no task. Import it with one.")
        _drop_imported_scores(item)
        if _drop_untrusted_code(item):
            warn(f"{run}: its commands, set-ups and functions from elsewhere are left out.")
        item.is_open_ended = False
        item.attachments = kept_in(item.attachments, run)
    return inputs


def _drop_imported_scores(item: Input) -> None:
    item.checks = [check for check in item.checks if not check.score_passed]
    item.metrics = [metric for metric in item.metrics if metric.python]


def _drop_untrusted_code(item: Input) -> bool:
    """Remove the commands, and the functions from outside the project. Say if there were any."""
    before = item.checks, item.metrics, item.setup, item.teardown
    item.setup, item.teardown = [], []
    item.checks = [c for c in item.checks if not (c.command or refusal_of_stored(c.python))]
    item.metrics = [metric for metric in item.metrics if not refusal_of_stored(metric.python)]
    return before != (item.checks, item.metrics, [], [])
