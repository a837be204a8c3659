"""Taking a baseline's trials from an earlier run, so that they are paid for once."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import write_json
from agency_eval.core.messages import listed
from agency_eval.records import fields
from agency_eval.runs import layout
from agency_eval.runs.options import Invocation
from agency_eval.runs.plan import Plan, differing_option
from agency_eval.runs.reading import Run
from agency_eval.runs.trial import TrialKey
from agency_eval.suites.inputs import FolderNames, Input, same_task


def require_same_version(earlier: Run, plan: Plan) -> None:
    """Refuse a run unless it is of the agent that `plan` describes."""
    if problem := _difference(earlier, plan):
        raise InputError(f"--reuse {earlier.path}: {problem}. Drop --reuse, or name another run.")


def reusable_trials(earlier: Run, plan: Plan) -> Iterator[tuple[Input, int]]:
    """Yield each trial of the plan that the earlier run has finished."""
    for item in plan.config.inputs:
        stored = earlier.inputs.get(item.id)
        if stored and stored.input.script is not None and same_task(stored.input, item):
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


def _difference(earlier: Run, plan: Plan) -> str | None:
    before, now = earlier.provenance, plan.config.provenance
    try:
        asked = Invocation.from_stored(before.get("invocation"))
    except ValueError:
        return "`run` and `compare` did not make it"
    if problem := differing_option(earlier.label, asked, plan):
        return problem
    if asked.timeout != plan.asked.timeout:
        return f"--timeout was {asked.timeout or 'not given'}"
    commits = [fields.member(side.get("git"), "commit") for side in (before, now)]
    if commits[0] != commits[1]:
        old, new = ((commit or "none")[:12] for commit in commits)
        return f"its commit is {old}, and the baseline's is {new}"
    if before.get("folder") != now["folder"]:
        return f"its agent was in {before.get('folder') or 'another folder'}"
    if commits[0] is None:
        return plan.watch.change_since(before)
    if differing := before.get("uncommitted", {}).items() ^ now["uncommitted"].items():
        names = sorted({name for name, _ in differing})
        return f"its files were not the baseline's ({listed(names, 5)})"
    if changed := plan.watch.changed_variables(before):
        return f"a variable that the agent reads has changed ({listed(changed, 5)})"
    return None
