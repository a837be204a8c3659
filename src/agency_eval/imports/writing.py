"""Writing imported results as run directories."""

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from agency_eval.core import json_text
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_atomic
from agency_eval.core.formats import WHAT_IS_READ
from agency_eval.core.key_files import key_files_near, remember_keys_in
from agency_eval.core.limits import MAX_SUITE_INPUTS
from agency_eval.core.messages import counted, warn
from agency_eval.core.secrets import known_secrets, secret_remover, without_anything_like_a_key
from agency_eval.imports.imported import NO_TIME, Imported
from agency_eval.imports.matching import Matcher
from agency_eval.records.builder import build_record
from agency_eval.records.loading import load_record
from agency_eval.records.transcript import Transcript
from agency_eval.runs import layout
from agency_eval.runs.layout import Config, RunSummary
from agency_eval.runs.trial import Trial, TrialKey
from agency_eval.runs.writing import (
    check_unused,
    finish_trial,
    staged_run,
    write_summary,
)
from agency_eval.suites.inputs import FolderNames, Input
from agency_eval.traces.writer import event_line, new_id

_MOST_SYSTEMS = 200


def write_runs(
    results: Iterable[Imported], source: StrPath, out: Path, suite: list[Input], goal: str | None
) -> list[RunSummary]:
    """Write one run for each system in `results`, and return their summaries.

    A lone system's run is `out`. Several are named `out` with "-1", "-2" and so on.
    """
    remember_keys_in(key_files_near(os.curdir))
    runs: dict[str | None, _ImportedRun] = {}
    with contextlib.ExitStack() as stack:
        for imported in results:
            if imported.system not in runs:
                if len(runs) == _MOST_SYSTEMS:
                    raise InputError(f"{source}: holds over {_MOST_SYSTEMS} systems. Split it.")
                runs[imported.system] = _ImportedRun(source, out, Matcher(suite, goal), stack)
            runs[imported.system].add(imported)
        if not runs:
            raise InputError(f"{source}: holds no results. {WHAT_IS_READ}")
        if len(runs) == 1:
            return [run.finish(system=None) for run in runs.values()]
        for number, run in enumerate(runs.values(), 1):
            run.folder = Path(f"{out}-{number}")
            check_unused(run.folder, "Choose another --out.")
        return [run.finish(system) for system, run in runs.items()]


class _ImportedRun:
    """One system's run, which is hidden until `stack` is closed."""

    def __init__(
        self, source: StrPath, folder: Path, matcher: Matcher, stack: contextlib.ExitStack
    ) -> None:
        self.folder, self._source, self._matcher = folder, source, matcher
        self._names, self._trials = FolderNames(), dict[TrialKey, Trial]()
        self._missing = 0
        self._scrub = secret_remover(known_secrets())
        is_in_runs = folder.parent.name == layout.RUNS
        staging = staged_run(folder, ignore_in_git=is_in_runs, final=lambda: self.folder)
        self._root = stack.enter_context(staging)

    def add(self, imported: Imported) -> None:
        item, number = self._matcher.place(imported)
        if len(self._matcher.inputs) > MAX_SUITE_INPUTS:
            raise InputError(f"{self._source}: more than {MAX_SUITE_INPUTS:,} inputs. Split it.")
        name = self._names.add(item.id) if number == 1 else self._names.by_id[item.id]
        folder = self._root / layout.INPUTS / name
        if imported.is_missing:
            folder.mkdir(exist_ok=True)
            self._missing += 1
        else:
            self._trials[item.id, number] = _write(folder, item, number, imported, self._scrub)

    def finish(self, system: str | None) -> RunSummary:
        source = self._source
        self._matcher.add_scores()
        trials: dict[TrialKey, Trial] = {}
        trial_counts = []
        for input_id, name in self._names.by_id.items():
            folder, order = self._root / layout.INPUTS / name, self._matcher.trial_order(input_id)
            item = self._matcher.inputs[input_id]
            (folder / layout.INPUT).write_bytes(self._scrub(json_text.encode(item, indent=2)))
            numbers = {old: n for n, old in enumerate(order, 1) if (input_id, old) in self._trials}
            if order != sorted(order):
                _renumber(folder, numbers)
            trials |= {(input_id, new): self._trials[input_id, old] for old, new in numbers.items()}
            trial_counts.append(len(order))
        config = Config(
            run_id=os.path.basename(os.path.abspath(self.folder)),
            agent_label=system or f"imported from {os.path.basename(source)}",
            inputs=list(self._matcher.inputs.values()),
            started_at=timestamp(),
            # A trial that is planned and has no folder is read as missing.
            trials=min(trial_counts) if self._missing else None,
            provenance={"inputsSource": {"source": os.fspath(source)}},
        )
        write_atomic(self._root / layout.CONFIG, map(self._scrub, json_text.indented_parts(config)))
        summary = write_summary(self._root, config, self._names.by_id, trials)
        if self._missing:
            warn(
                f"{source}: {counted(self._missing, 'trial')} didn't finish through no fault of "
                "the agent, or had been invalidated. Each counts as missing."
            )
        if unmeasured := sum(not (i.goal or i.checks or i.metrics) for i in config.inputs):
            warn(
                f"{source}: no goal for {counted(unmeasured, 'input')}. Pass --goal or --inputs, "
                "or judge with --inputs."
            )
        if silent := sum(trial.failure == "no response" for trial in trials.values()):
            warn(
                f"{source}: no response text in {counted(silent, 'result')}. Each counts as failed."
            )
        return msgspec.structs.replace(summary, run_dir=os.fspath(self.folder))


def _write(
    input_folder: Path,
    item: Input,
    number: int,
    imported: Imported,
    scrub: Callable[[bytes], bytes],
) -> Trial:
    folder = input_folder / layout.trial_folder(number)
    folder.mkdir(parents=True)
    if imported.error:  # A service that turns a key down often repeats it.
        imported.error = without_anything_like_a_key(imported.error, known_secrets())
    trace_id = new_id()
    try:
        (folder / layout.STATELOG).write_bytes(
            scrub(b"".join(event_line(trace_id, *line) for line in imported.lines()))
        )
        record = build_record(folder / layout.STATELOG)
    except (ValueError, InputError):
        raise InputError(
            f"{imported.place}: too large or too deeply nested to record. Remove it."
        ) from None
    if imported.output is msgspec.UNSET:  # No earlier completion may stand in for it.
        record.eval_outputs = []
    if imported.started == NO_TIME and imported.duration_ms is None:
        record.timed = False
    finish_trial(input_folder, number, record, imported.error)
    error = imported.error
    return Trial("ok" if error is None else "failed", Transcript(record), error).summed_up(item)


def _renumber(input_folder: Path, numbers: dict[int, int]) -> None:
    """Move an input's trials, which were written as they arrived, to their new numbers."""
    for old in numbers:
        (input_folder / layout.trial_folder(old)).rename(input_folder / f".{old}")
    for old, new in numbers.items():
        folder = input_folder / layout.trial_folder(new)
        folder.parent.mkdir(parents=True, exist_ok=True)
        (input_folder / f".{old}").rename(folder)
        finish_trial(input_folder, new, load_record(folder / layout.RECORD), None)
