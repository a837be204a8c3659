"""Planning the rest of a stored run."""

from dataclasses import replace

import msgspec

from agency_eval.agents.kinds import NAMING_OPTIONS
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_json
from agency_eval.core.options import options_of
from agency_eval.core.secrets import KEY_MARK
from agency_eval.runs import layout
from agency_eval.runs.layout import Config
from agency_eval.runs.options import Invocation
from agency_eval.runs.plan import Plan, make_plan, run_folder
from agency_eval.runs.sameness import version_difference
from agency_eval.suites.inputs import digest


def resumed_plan(
    asked: Invocation, runs_dir: StrPath, run_id: str | None, beside: Plan | None = None
) -> Plan:
    """Plan the rest of a run, unless that would put two versions in it."""
    if run_id is None:
        raise InputError("--resume needs the run's id, as in --resume ID.")
    root = run_folder(runs_dir, run_id)
    if not (root / layout.CONFIG).is_file():
        raise InputError(
            f"{root}: no run to resume. Check the id and --runs-dir, or drop --resume."
        )
    stored = read_json(root / layout.CONFIG, Config, "a run's config.json")
    try:
        before = Invocation.from_stored(stored.provenance.get("invocation"))
    except ValueError:
        raise InputError(f"{root}: another tool made this run. Start a new one.") from None
    plan = make_plan(_with_stored_options(asked, before), root, beside)
    change = version_difference(root, stored.agent_label, stored.provenance, plan)
    if _suite_digest(stored) != _suite_digest(plan.config):
        change = "the suite has changed"
    if change:
        raise InputError(
            f"{root}: can't be resumed, as {change}. Undo the change, or start a new run."
        )
    if (plan.config.trials or 1) < (stored.trials or 1):
        raise InputError(f"{root}: has {stored.trials} trials an input. Ask for as many or more.")
    stored.provenance["invocation"] = plan.config.provenance["invocation"]
    plan.config = msgspec.structs.replace(
        stored, inputs=plan.config.inputs, trials=plan.config.trials
    )
    plan.is_resumed = True
    return plan


def _with_stored_options(asked: Invocation, before: Invocation) -> Invocation:
    given = {key: value for key, value in asked.values().items() if value}
    if given.keys() & NAMING_OPTIONS:
        given = dict.fromkeys(NAMING_OPTIONS) | given
    for name, value in before.values().items():
        if name not in given and KEY_MARK in str(value):
            flag = options_of(Invocation)[name].flag
            raise InputError(f"{flag} may have held a key, and was not kept. Pass it again.")
    return replace(before, **given)


def _suite_digest(config: Config) -> str:
    return digest([item.without_paths() for item in config.inputs])
