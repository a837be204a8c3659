"""Taking a baseline's trials from an earlier run, so that they are paid for once."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import write_json
from agency_eval.core.messages import notice
from agency_eval.records import fields
from agency_eval.runs import layout
from agency_eval.runs.options import Invocation
from agency_eval.runs.plan import Plan
from agency_eval.runs.reading import Run, find_run
from agency_eval.runs.sameness import version_difference
from agency_eval.runs.trial import TrialKey
from agency_eval.suites.inputs import FolderNames, Input, same_task

LAST = "last"
_MOST_CRASHED = 0.05


def find_reusable(name: str, plan: Plan) -> Run | None:
    """Return the run that `--reuse` names, or None if no trial of it should be taken.

    Raises InputError if a run that is named is of another version than the plan's.
    """
    path = find_run(name, plan.root.parent)
    if name == LAST and not os.path.exists(path):
        return _newest_that_fits(plan)
    earlier = Run(path)
    if problem := _difference(earlier, plan):
        raise InputError(f"--reuse {earlier.path}: {problem}. Drop --reuse, or name another run.")
    if _crashed_often(earlier):
        notice(f"Nothing is taken from {earlier.path}, as many of its trials crashed.")
        return None
    return earlier


def reusable_trials(earlier: Run, plan: Plan) -> Iterator[tuple[Input, int]]:
    """Yield each trial of the plan that the earlier run has finished."""
    for item in plan.config.inputs:
        stored = earlier.inputs.get(item.id)
        if stored and stored.input.script is not None and _is_same_input(stored.input, item):
            for number in range(1, (plan.config.trials or 1) + 1):
                if number in stored.trials and earlier.trial(item.id, number).status != "missing":
                    yield item, number


def copy_trials(earlier: Run, plan: Plan, root: Path) -> list[TrialKey]:
    """Copy those trials into the new run at `root`, and list them."""
    folders, copied = FolderNames(item.id for item in plan.config.inputs).by_id, []
    for item, number in reusable_trials(earlier, plan):
        source, target = earlier.inputs[item.id].folder, root / layout.INPUTS / folders[item.id]
        for name in (layout.trial_folder(number), layout.workdir(number)):
            if os.path.isdir(part := f"{source}/{name}") and not (target / name).exists():
                shutil.copytree(part, target / name, symlinks=True)
        write_json(target / layout.INPUT, item)
        copied.append((item.id, number))
    return copied


def _newest_that_fits(plan: Plan) -> Run | None:
    configs = plan.root.parent.glob(f"[!.]*/{layout.CONFIG}")
    for config in sorted(configs, key=os.path.getmtime, reverse=True):
        try:
            earlier = Run(config.parent)
            fits = _difference(earlier, plan) is None and any(reusable_trials(earlier, plan))
        except InputError:
            continue
        if fits and not _crashed_often(earlier):
            notice(f"A's trials are taken from {earlier.path}.")
            return earlier
    notice("No earlier run is of the same version as A, so all its trials are run.")
    return None


def _is_same_input(stored: Input, item: Input) -> bool:
    return same_task(stored, item) and stored.conditions == item.conditions


def _crashed_often(run: Run) -> bool:
    """Say whether a run may have been made in an outage that nothing witnessed.

    Running only its crashed trials again would flatter it.
    """
    failures = [
        trial.summed_up(stored.input).failure
        for input_id, stored in run.inputs.items()
        for trial in run.trials(input_id)
        if trial.status != "missing"
    ]
    return failures.count("crash") > _MOST_CRASHED * len(failures)


def _difference(earlier: Run, plan: Plan) -> str | None:
    before, now = earlier.provenance, plan.config.provenance
    try:
        asked = Invocation.from_stored(before.get("invocation"))
    except ValueError:
        return "`run` and `compare` did not make it"
    if problem := version_difference(Path(earlier.path), earlier.label, before, plan):
        return problem
    if asked.timeout != plan.asked.timeout:
        return f"--timeout was {asked.timeout or 'not given'}"
    # An endpoint's files can't be seen, so its commit is all that there is to go by.
    commits = [fields.member(side.get("git"), "commit") for side in (before, now)]
    if plan.world is None and commits[0] != commits[1]:
        old, new = ((commit or "none")[:12] for commit in commits)
        return f"its commit is {old}, and the baseline's is {new}"
    return None
