"""`agency eval import`."""

import os
from pathlib import Path

import msgspec

from agency_eval.core import json_text
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_json
from agency_eval.core.limits import MAX_SUITE_INPUTS
from agency_eval.core.messages import counted, warn
from agency_eval.records.builder import build_record
from agency_eval.records.loading import load_record
from agency_eval.records.transcript import Transcript
from agency_eval.runs import layout
from agency_eval.runs.importing.imported import NO_TIME, Imported
from agency_eval.runs.importing.matching import Matcher
from agency_eval.runs.importing.sources import Columns, read_source
from agency_eval.runs.layout import Config, RunSummary
from agency_eval.runs.reading import Trial
from agency_eval.runs.writing import (
    Ending,
    TrialKey,
    check_unused,
    ending_of,
    finish_trial,
    staged_run,
    write_summary,
)
from agency_eval.suites.inputs import FolderNames, Input
from agency_eval.suites.loading import load_suite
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
    """Make a run from a table, OTLP JSON traces or OpenAI chat transcripts.

    Args:
        source: The file of results.
        out: The run directory to make.
        goal: The goal of results that get none from `inputs` or from their own row.
        inputs: A suite to take goals, checks and tags from, by id or by task.
        id_column, task_column, goal_column, response_column: The columns' names, where they are
            not the usual ones.

    Example:
        import_run("old.csv", "runs/old", goal="Answer the question.")
    """
    check_unused(Path(out), "Choose another --out.")
    matcher = Matcher(load_suite(inputs) if inputs else [], goal)
    columns = Columns(id_column, task_column, goal_column, response_column)
    folders, endings = FolderNames(), dict[TrialKey, Ending]()
    with staged_run(Path(out), ignore_in_git=Path(out).parent.name == layout.RUNS) as root:
        for imported in read_source(source, columns):
            item, number = matcher.place(imported)
            if len(matcher.inputs) > MAX_SUITE_INPUTS:
                raise InputError(
                    f"{source}: more than {MAX_SUITE_INPUTS:,} inputs. Split the file."
                )
            name = folders.add(item.id) if number == 1 else folders.by_id[item.id]
            endings[item.id, number] = _write(root / layout.INPUTS / name, item, number, imported)
        if not endings:
            raise InputError(f"{source}: holds no results. Check that it is the right file.")
        for input_id, name in folders.by_id.items():
            order = matcher.trial_order(input_id)
            if order != sorted(order):
                _renumber(root / layout.INPUTS / name, order)
                endings |= {(input_id, n): endings[input_id, old] for n, old in enumerate(order, 1)}
        config = Config(
            run_id=os.path.basename(os.path.abspath(out)),
            agent_label=f"imported from {os.path.basename(source)}",
            inputs=list(matcher.inputs.values()),
            started_at=timestamp(),
            provenance={"inputsSource": {"source": os.fspath(source)}},
        )
        write_json(root / layout.CONFIG, config)
        summary = write_summary(root, config, folders.by_id, endings)
    if unmeasured := sum(not (i.goal or i.checks or i.metrics) for i in config.inputs):
        warn(
            f"{source}: no goal for {counted(unmeasured, 'input')}. Pass --goal or --inputs, "
            "or judge with --inputs."
        )
    if silent := sum(ending.no_response for ending in endings.values()):
        warn(f"{source}: no response text in {counted(silent, 'result')}. Each counts as failed.")
    return msgspec.structs.replace(summary, run_dir=os.fspath(out))


def _write(input_folder: Path, item: Input, number: int, imported: Imported) -> Ending:
    folder = input_folder / layout.trial_folder(number)
    folder.mkdir(parents=True)
    if number == 1:
        (input_folder / layout.INPUT).write_bytes(json_text.encode(item, indent=2))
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
        record.timed = False
    finish_trial(input_folder, number, record, imported.error)
    error = imported.error
    return ending_of(Trial("ok" if error is None else "failed", Transcript(record), error), item)


def _renumber(input_folder: Path, order: list[int]) -> None:
    """Move an input's trials, which were written as they arrived, into `order`."""
    for old in order:
        (input_folder / layout.trial_folder(old)).rename(input_folder / f".{old}")
    for number, old in enumerate(order, 1):
        folder = (input_folder / f".{old}").rename(input_folder / layout.trial_folder(number))
        finish_trial(input_folder, number, load_record(folder / layout.RECORD), None)
