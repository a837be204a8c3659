"""Finding the pair of trials that each label is about, and refusing labels that don't fit."""

import os
from collections.abc import Callable, Sequence

import msgspec

from agency_eval.analysis.gaps import MOST_UNSEEN
from agency_eval.analysis.measurements import MeasuredInput, MeasuredPair
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import counted, listed
from agency_eval.judges.labels import LabelRow, as_typed, pair_digest, text_digest
from agency_eval.judges.samples import SIGN, Winner

Logs = tuple[str | None, str | None]
LogReader = Callable[[str, int], Logs | None]
"""Gives a pair's logs as a judge sees them, by input and trial, or None if the runs are gone."""

_OTHER = "are not about these runs' tasks, goals and responses"
_SWAPPED = "have A and B the other way round"
_OTHER_LOGS = "are about other tool calls, turns or files than these runs have"
_UNVERIFIED = "differ only in their logs, and the runs that hold those can't be found"
_AMBIGUOUS = "could be about several inputs"
_ADVICE = {
    _OTHER: "Label these runs in their report's label mode, or name the runs that were labelled.",
    _SWAPPED: "Name the runs in the order in which they were labelled.",
    _OTHER_LOGS: "Name the runs that were labelled, with the --show-budget that they had then.",
    _UNVERIFIED: "Run the command where the verdict was made.",
    _AMBIGUOUS: "Give each row its input's id.",
}


class MatchedLabels(msgspec.Struct):
    """A file's labels, each with its pair of trials."""

    source: str
    is_random: bool
    has_positions: bool
    """Whether every row has its place in a random order, so that a lost one would show."""
    by_pair: dict[tuple[str, int], list[Winner]]
    """By input and trial. A pair that was only skipped has an empty list."""

    def given_to(self, item: MeasuredInput) -> MeasuredInput:
        """Return the input with these labels on its pairs, in place of any that it had."""

        def labelled(pair: MeasuredPair) -> MeasuredPair:
            found = self.by_pair.get((item.input_id, pair.trial))
            labels = [float(-SIGN[label]) for label in found or ()]
            return msgspec.structs.replace(pair, labels=labels, is_skipped=found == [])

        return msgspec.structs.replace(item, pairs=list(map(labelled, item.pairs)))


def match_labels(
    path: StrPath, rows: list[LabelRow], inputs: Sequence[MeasuredInput], logs_of: LogReader
) -> MatchedLabels:
    """Match every row to a pair of trials by its content. Raises InputError if any has none."""
    pairs, refused = _Pairs(inputs, logs_of), dict[str, list[str]]()
    matched = MatchedLabels(
        os.fspath(path), all(row.is_random for row in rows), all(row.position for row in rows), {}
    )
    for row in rows:
        if isinstance(found := pairs.find(row), str):
            name = row.id or row.place.removeprefix(f"{path}, ")
            refused.setdefault(found, []).append(name)
        elif found.pair.needs_opinion:  # Nobody's opinion changes a crash, or two equal sides.
            labels = matched.by_pair.setdefault((found.item.input_id, found.pair.trial), [])
            labels += [row.label] if row.label else []
    for why, names in refused.items():
        raise InputError(
            f"{path}: {len(names):,} of {counted(len(rows), 'label')} {why}: "
            f"{listed(names, 10)}. {_ADVICE[why]}"
        )
    if not any(matched.by_pair.values()):
        raise InputError(
            f"{path}: each label is on a pair that needs none, as a side failed or both are the "
            "same. Label others in the report's label mode."
        )
    _require_a_whole_draw(path, rows, inputs)
    return matched


class _Match(msgspec.Struct):
    item: MeasuredInput
    pair: MeasuredPair


class _Pairs:
    """The pairs of trials of two runs, by their content."""

    def __init__(self, inputs: Sequence[MeasuredInput], logs_of: LogReader) -> None:
        self._logs_of = logs_of
        self._ids = {as_typed(item.input_id) for item in inputs}
        self._by_content: dict[str, dict[str, list[_Match]]] = {}
        for item in inputs:
            for pair in item.pairs:
                by_id = self._by_content.setdefault(pair.content, {})
                by_id.setdefault(as_typed(item.input_id), []).append(_Match(item, pair))

    def find(self, row: LabelRow) -> _Match | str:
        """Return the pair that a row is about, or why there is none."""
        if not isinstance(found := self._find(row), str) or found == _UNVERIFIED:
            return found
        swapped = msgspec.structs.replace(row, responses=row.responses[::-1], logs=row.logs[::-1])
        return found if isinstance(self._find(swapped), str) else _SWAPPED

    def _find(self, row: LabelRow) -> _Match | str:
        task, name = row.assignment.task, as_typed(row.id)
        by_id = self._by_content.get(pair_digest(row.assignment.goal, *row.responses), {})
        # An id only narrows the search, so that inputs may have been renamed since.
        is_known = name in by_id or (name in self._ids and not task)
        found = by_id.get(name, []) if is_known else [m for ms in by_id.values() for m in ms]
        if task:
            task_digest = text_digest(task)
            found = [match for match in found if match.pair.task == task_digest]
        found = [match for match in found if match.item.input_id == row.id] or found
        if len({match.item.observation for match in found}) > 1:
            return _AMBIGUOUS
        found.sort(key=lambda match: (match.pair.trial != row.trial, not match.pair.needs_opinion))
        why = _OTHER
        for match in found:
            if (why_not := self._log_problem(row, match)) is None:
                return match
            why = why_not
        return why

    def _log_problem(self, row: LabelRow, match: _Match) -> str | None:
        if not any(row.logs):
            return None
        if (logs := self._logs_of(match.item.input_id, match.pair.trial)) is None:
            return _UNVERIFIED if match.pair.has_one_response else None
        return None if pair_digest("", *logs) == pair_digest("", *row.logs) else _OTHER_LOGS


def _require_a_whole_draw(
    path: StrPath, rows: list[LabelRow], inputs: Sequence[MeasuredInput]
) -> None:
    """Refuse a random order that has lost rows, or that was drawn from a part of the inputs."""
    positions = {row.position for row in rows if row.position}
    for position in sorted(positions):
        if position > 1 and position - 1 not in positions:
            raise InputError(
                f"{path}: has no row at position {position - 1} of its random order, so it is no "
                "longer a random sample. Use the file as it was saved, and write skip in place of "
                "a label that you withdraw."
            )
    available = sum(any(pair.needs_opinion for pair in item.pairs) for item in inputs)
    drawn_from = min((row.of for row in rows if row.of), default=available)
    if drawn_from < (1 - MOST_UNSEEN) * available:
        raise InputError(
            f"{path}: its pairs were drawn from {counted(drawn_from, 'input')}, and so can't speak "
            f"for the {available:,} that differ here. Label these runs in their own report."
        )
