"""`agency eval import`."""

import os
from pathlib import Path

import msgspec
from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_json
from agency_eval.core.limits import MAX_SUITE_INPUTS
from agency_eval.core.messages import counted, warn
from agency_eval.records.builder import build_record
from agency_eval.records.response import UNTIMED
from agency_eval.runs import layout
from agency_eval.runs.importing.imported import NO_TIME, Imported
from agency_eval.runs.importing.sources import Columns, read_source
from agency_eval.runs.inputs import DerivedIds, FolderNames, Input, digest
from agency_eval.runs.layout import Config, RunSummary
from agency_eval.runs.suite import load_suite
from agency_eval.runs.writing import (
    Outcome,
    check_unused,
    finish_input,
    outcome_of,
    staged_run,
    write_summary,
)
from agency_eval.traces.writer import event_line, new_id


def import_run(
    source: StrPath,
    out: StrPath,
    *,
    goal: str | None = None,
    inputs: StrPath | None = None,
    id_column: str | None = None,
    task_column: str | None = None,
    goal_column: str | None = None,
    response_column: str | None = None,
) -> RunSummary:
    """Make the run directory `out` from a table, OTLP JSON traces or OpenAI chat transcripts.

    A result's goal comes from the suite `inputs`, else from its own row, else from `goal`.
    """
    check_unused(Path(out), "Choose another --out.")
    matcher = _Matcher(load_suite(inputs) if inputs else [], goal)
    config = Config(
        run_id=os.path.basename(os.path.abspath(out)),
        agent_label=f"imported from {os.path.basename(source)}",
        inputs=[],
        started_at=timestamp(),
        provenance={"inputsSource": {"source": os.fspath(source)}},
    )
    folders, outcomes, silent = FolderNames(), dict[str, Outcome](), 0
    with staged_run(Path(out)) as root:
        for imported in read_source(
            source, Columns(id_column, task_column, goal_column, response_column)
        ):
            if len(outcomes) == MAX_SUITE_INPUTS:
                raise InputError(
                    f"{source}: more than {MAX_SUITE_INPUTS:,} results. Split the file."
                )
            item = matcher.input_for(imported)
            config.inputs.append(item)
            outcomes[item.id] = _write(root / layout.INPUTS / folders.add(item.id), item, imported)
            silent += imported.output is UNSET and imported.error is None
        if not outcomes:
            raise InputError(f"{source}: holds no results. Check that it is the right file.")
        write_json(root / layout.CONFIG, config)
        summary = write_summary(root, config, folders.by_id, outcomes)
    if aimless := sum(item.goal is None for item in config.inputs):
        warn(
            f"{source}: no goal for {counted(aimless, 'input')}. Pass --goal or --inputs, "
            "or judge with --inputs."
        )
    if silent:
        warn(
            f"{source}: no response text in {counted(silent, 'input')}, "
            "so only checks can tell them apart."
        )
    return msgspec.structs.replace(summary, run_dir=os.fspath(out))


class _Matcher:
    """Gives each result its id, and what the suite says about it."""

    def __init__(self, suite: list[Input], goal: str | None) -> None:
        self._goal = goal
        self._by_id = {item.id: item for item in suite}
        self._by_task: dict[str, list[Input]] = {}
        for item in reversed(suite):
            self._by_task.setdefault(digest(item.task), []).append(item)
        self._derived = DerivedIds()
        self._places: dict[str, str] = {}

    def input_for(self, imported: Imported) -> Input:
        given_id = "" if imported.id is None else json_text.as_text(imported.id).strip()
        twins = self._by_task.get(digest(imported.task)) if self._by_task else None
        known = self._by_id.get(given_id) or (twins[-1] if twins else None)
        if known and twins and not given_id and known.id not in self._places:
            given_id = known.id
            del twins[max(1, len(twins) - 1) :]  # The last one also serves any extra rows.
        if imported.task is None and not given_id:
            raise InputError(
                f"{imported.place}: has neither a task nor an id. "
                "Name one with --task-column or --id-column."
            )
        own_goal = None if imported.goal in (None, "") else json_text.as_text(imported.goal)
        item = msgspec.structs.replace(known) if known else Input(id="")
        item.id = given_id
        while not given_id and (not item.id or item.id in self._places):
            item.id = self._derived.next(imported.task)
        item.task = item.task if imported.task is None else imported.task
        item.goal = item.goal or own_goal or self._goal
        item.expected = imported.expected if item.expected is UNSET else item.expected
        if item.id in self._places:
            raise InputError(
                f"{imported.place}: the id {item.id!r} is repeated, "
                f"first at {self._places[item.id]}. "
                "Give each row its own."
            )
        self._places[item.id] = imported.place
        return item


def _write(folder: Path, item: Input, imported: Imported) -> Outcome:
    (folder / layout.AGENT).mkdir(parents=True)
    (folder / layout.INPUT).write_bytes(json_text.encode(item, indent=2))
    trace_id = new_id()
    try:
        (folder / layout.STATELOG).write_bytes(
            b"".join(event_line(trace_id, *line) for line in imported.lines())
        )
        record = build_record(folder / layout.STATELOG)
    except (ValueError, InputError):
        raise InputError(
            f"{imported.place}: too large or too deeply nested to record. Remove it."
        ) from None
    if imported.started == NO_TIME:
        record.warnings.append(UNTIMED)
    finish_input(folder, record, imported.error)
    return outcome_of(record, imported.error)
