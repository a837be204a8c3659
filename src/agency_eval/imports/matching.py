"""Giving each imported result its input and its trial."""

import itertools
import re
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.checks.check import Check, Metric
from agency_eval.checks.scores import score_measure
from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.limits import MAX_TRIALS
from agency_eval.imports.imported import Imported
from agency_eval.suites.inputs import DerivedIds, Input, as_meant, digest, script_of


class Matcher:
    """Finds the input of each result, and takes what the suite says about it."""

    def __init__(self, suite: list[Input], goal: str | None) -> None:
        self.inputs: dict[str, Input] = {}
        self._goal = goal
        self._by_id = {item.id: item for item in suite}
        self._by_task: dict[str, list[Input]] = {}
        for item in suite:
            self._by_task.setdefault(digest(as_meant(item.script)), []).append(item)
        self._derived = DerivedIds()
        self._ids_by_task: dict[str, list[str]] = {}
        self._rows_by_task: dict[tuple[str, str], int] = {}
        self._places: dict[str, dict[str, str]] = {}
        self._scores_of: dict[str, set[str]] = {}
        self._verdicts: dict[str, Check] = {}
        self._numbers: dict[str, Metric] = {}

    def place(self, imported: Imported) -> tuple[Input, int]:
        """Return a result's input, and how many of that input's trials have now been seen."""
        label = "" if imported.trial is None else json_text.as_text(imported.trial).strip()
        input_id = "" if imported.id is None else json_text.as_text(imported.id).strip()
        is_open_ended = bool(input_id and (imported.turns or imported.is_open_ended))
        input_id = input_id or self._id_by_task(imported, label)
        places = self._places.setdefault(input_id, {})
        if label in places:
            what = f"the id {input_id!r}" + (f" with the trial {label!r}" if label else "")
            raise InputError(
                f"{imported.place}: {what} is repeated, first at {places[label]}. Give each row "
                "its own id, or number the tries of one input in a `trial` column."
            )
        if len(places) == MAX_TRIALS:
            raise InputError(
                f"{imported.place}: over {MAX_TRIALS:,} trials of one input. Drop some."
            )
        places[label] = imported.place
        item = self.inputs.get(input_id)
        # An input's first trial may be missing, and so not say what the task was.
        if item is None or (item.task is None and imported.task is not None):
            item = self.inputs[input_id] = self._new_input(input_id, imported)
        item.is_open_ended |= is_open_ended
        if not item.is_open_ended and as_meant(imported.task) not in (None, as_meant(item.task)):
            raise InputError(
                f"{imported.place}: the id {input_id!r} has another task at "
                f"{next(iter(places.values()))}. Give each task its own id."
            )
        self._note_scores(input_id, imported)
        return item, len(places)

    def trial_order(self, input_id: str) -> list[int]:
        """Return the arrival numbers of an input's trials, in the order of their labels."""
        labels = list(self._places[input_id])
        return sorted(range(1, len(labels) + 1), key=lambda n: _natural(labels[n - 1]))

    def add_scores(self) -> None:
        """Give the inputs a check for each imported verdict, and a metric for each number.

        An input with no score gets them all, or it would pass for not having been scored.
        """
        for input_id, item in self.inputs.items():
            own = self._scores_of[input_id] or {*self._verdicts, *self._numbers}
            checks = [check for name, check in self._verdicts.items() if name in own]
            item.checks = item.checks + [check for check in checks if check not in item.checks]
            taken = {metric.name for metric in item.metrics}
            metrics = [metric for name, metric in self._numbers.items() if name in own]
            item.metrics = item.metrics + [metric for metric in metrics if metric.name not in taken]

    def _note_scores(self, input_id: str, imported: Imported) -> None:
        self._scores_of.setdefault(input_id, set()).update(imported.scores)
        for name, value in imported.scores.items():
            if isinstance(value, bool) or name in imported.partly_passed:
                self._verdicts[name] = Check(score_passed=name)
            if not isinstance(value, bool):
                self._numbers[name] = Metric(score_measure(name))

    def _id_by_task(self, imported: Imported, label: str) -> str:
        """Return an id for a row that has none: the nth row of a task and trial gets its nth id."""
        if imported.task is None:
            raise InputError(
                f"{imported.place}: has neither a task nor an id. "
                "Name one with --task-column or --id-column."
            )
        script = as_meant(script_of(imported.task, imported.turns))
        task = digest(script)
        ids = self._ids_by_task.setdefault(task, [])
        row = self._rows_by_task[task, label] = self._rows_by_task.get((task, label), -1) + 1
        if row == len(ids):
            in_suite = (item.id for item in self._by_task.get(task, [])[row:])
            derived = iter(lambda: self._derived.next(script), None)
            ids.append(next(i for i in itertools.chain(in_suite, derived) if i not in self.inputs))
        return ids[row]

    def _with_the_same_task(self, imported: Imported) -> Input | None:
        """Find the suite's input with this whole conversation, or else with its first message."""
        if not self._by_task:
            return None
        for script in (script_of(imported.task, imported.turns), imported.task):
            if found := self._by_task.get(digest(as_meant(script))):
                return found[0]
        return None

    def _new_input(self, input_id: str, imported: Imported) -> Input:
        known = self._by_id.get(input_id) or self._with_the_same_task(imported)
        item = msgspec.structs.replace(known, id=input_id) if known else Input(id=input_id)
        own_goal = None if imported.goal in (None, "") else json_text.as_text(imported.goal)
        if imported.task is not None:
            item.task, item.turns = imported.task, imported.turns
        item.goal = item.goal or own_goal or self._goal
        item.expected = imported.expected if item.expected is UNSET else item.expected
        item.tags = item.tags or imported.tags
        item.metadata = item.metadata or imported.metadata or None
        return item


def _natural(label: str) -> list[Any]:
    """Make a sort key by which trial 2 comes before trial 10."""
    return [(len(part), part) for part in re.split(r"(\d+)", label)]
