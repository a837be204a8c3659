"""Describing one stored run by itself."""

import os
from collections.abc import Iterator

import msgspec

from agency_eval.analysis.measurements import FINISHED, PASSED, MeasuredTrial
from agency_eval.analysis.one_run import trial_means
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_json
from agency_eval.core.messages import Progress, warn
from agency_eval.engine.measuring import measure_trial
from agency_eval.judges.assignments import assignment_of
from agency_eval.records import fields
from agency_eval.results.overview import InputOverview, RunOverview, TrialOverview
from agency_eval.results.trials import measurements_of, side_of
from agency_eval.runs import layout
from agency_eval.runs.reading import Run
from agency_eval.suites.inputs import Input


class _Start(msgspec.Struct, rename="camel"):
    started_at: object = None


def overview_of(stored: Run) -> RunOverview:
    """Describe one run, with the checks of each trial."""
    tally = _Tally(stored)
    inputs = [tally.describe(entry.input) for entry in stored.inputs.values()]
    means = trial_means(tally.measured)
    git, params = stored.provenance.get("git"), stored.provenance.get("params")
    return RunOverview(
        generated_at=timestamp(),
        path=stored.path,
        name=stored.name,
        started_at=_started_at(stored.path),
        agent=fields.text(stored.label),
        commit=fields.text(fields.member(git, "commit")),
        has_uncommitted_changes=fields.member(git, "clean") is False,
        params=params if isinstance(params, dict) else {},
        pass_rate=means[PASSED],
        finish_rate=means[FINISHED],
        cost_usd=sum(tally.costs) if tally.costs else None,
        per_input=inputs,
    )


def each_run(
    runs_dir: StrPath, limit: int | None, on_progress: Progress | None = None
) -> Iterator[RunOverview]:
    """Describe the runs one at a time, so that a caller need not keep their responses."""
    if limit is not None and limit < 1:
        raise InputError("--limit must be at least 1.")
    if not os.path.isdir(runs_dir):
        raise InputError(
            f"{runs_dir}: no such folder. Make a run with `agency eval run`, or name another "
            "folder with --runs-dir."
        )
    names = sorted(name for name in os.listdir(runs_dir) if not name.startswith("."))
    paths = [path for name in names if os.path.isdir(path := os.path.join(runs_dir, name))]
    paths = sorted(paths, key=lambda path: _started_at(path) or "", reverse=True)[:limit]
    for done, path in enumerate(paths):
        if on_progress:
            on_progress(done, len(paths))
        try:
            yield overview_of(Run(path))
        except InputError as error:
            warn(f"left out {error}")


class _Tally:
    """Measures a run's inputs, and keeps what its pass rate and its cost need."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.measured: list[list[MeasuredTrial]] = []
        self.costs: list[float] = []

    def describe(self, item: Input) -> InputOverview:
        trials = self._run.trials(item.id)
        seen = [measure_trial(trial, item, is_trusted=False, show="answer") for trial in trials]
        self.measured.append(list(map(measurements_of, seen)))
        # Follow-ups were paid for, but stay out of the pass rate.
        trials += [self._run.trial(item.id, number) for number in self._run.follow_ups(item.id)]
        costs = (trial.summed_up(item).cost_usd for trial in trials)
        self.costs += [cost for cost in costs if cost is not None]
        assignment = assignment_of(item, "", seen[0].task if seen else None)
        return InputOverview(
            input_id=item.id,
            task=assignment.task,
            goal=item.goal,
            expected=assignment.expected,
            tags=item.tags,
            trials=[
                TrialOverview(
                    **msgspec.structs.asdict(side_of(trial)),
                    trial=trial.number,
                    passed=measurements_of(trial).passed(),
                    values=trial.values,
                )
                for trial in seen
            ],
        )


def _started_at(run_path: str) -> str | None:
    try:
        config = os.path.join(run_path, layout.CONFIG)
        start = read_json(config, _Start, "a run's config") if os.path.isfile(config) else _Start()
    except InputError:
        return None  # Opening the run says what is wrong with it.
    return fields.text(start.started_at)
