"""The two versions of `compare`: what each side is, and what both runs store of the comparison."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from agency_eval.agents.kinds import NAMING_OPTIONS
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_json
from agency_eval.core.options import NO_PAIRS, Heading, Options, option, path_option
from agency_eval.core.secrets import KEY_MARK
from agency_eval.runs import layout
from agency_eval.runs.layout import Config, Pairing
from agency_eval.runs.options import ExecutionOptions, Invocation
from agency_eval.runs.plan import Plan, new_plan, new_run_id, without_keys
from agency_eval.runs.reading import Run
from agency_eval.runs.resuming import resumed_plan
from agency_eval.runs.reusing import find_reusable


@dataclass(frozen=True, kw_only=True)
class BaselineOptions(Options):
    heading = Heading.BASELINE
    baseline: str | None = option(
        None, "Take A from this git revision, such as main.", metavar="REVISION"
    )
    baseline_agent: StrPath | None = path_option(
        None, "Another function, command or URL for A.", "AGENT"
    )
    baseline_params: Mapping[str, Any] = option(
        NO_PAIRS, "A parameter that A has in place of B's.", flag="--baseline-param"
    )
    reuse: StrPath | None = path_option(
        None, "Take A's first trials from this earlier run of it. `last` finds the newest.", "RUN"
    )


class Baseline(msgspec.Struct, kw_only=True):
    """How A differs from B, and where its first trials come from, as a comparison stores it."""

    revision: str | None = None
    agent: str | None = None
    params: dict[str, Any] = {}
    reuse: str | None = None

    def applied_to(self, asked: Invocation) -> Invocation:
        """Turn B's options into A's."""
        kind = next(name for name in NAMING_OPTIONS if getattr(asked, name) is not None)
        changes: dict[str, Any] = {kind: self.agent or getattr(asked, kind)}
        params = {**asked.params, **self.params}
        return replace(asked, revision=self.revision, params=params, **changes)


def baseline_of(options: BaselineOptions, earlier: Pairing | None) -> Baseline:
    """Return the baseline that the options give, with whatever a resumed comparison had."""
    agent = os.fspath(options.baseline_agent) if options.baseline_agent else None
    params = dict(options.baseline_params)
    if earlier is None:
        reuse = os.fspath(options.reuse) if options.reuse else None
        return Baseline(revision=options.baseline, agent=agent, params=params, reuse=reuse)
    before = msgspec.convert(earlier.baseline, Baseline)
    if options.baseline not in (None, before.revision):
        raise InputError(
            f"this comparison's --baseline was {before.revision or 'not given'}. "
            "Keep that, or start anew."
        )
    baseline = msgspec.structs.replace(
        before, agent=agent or before.agent, params=params or before.params
    )
    if KEY_MARK in str(baseline):
        raise InputError("a --baseline flag may have held a key, and was not kept. Pass it again.")
    return baseline


def stored_pairing(options: ExecutionOptions) -> Pairing:
    """Read what a comparison stored of itself, in order to resume it."""
    runs_dir, run_id = options.runs_dir, options.run_id
    if run_id is None:
        raise InputError("--resume needs the comparison's id, as in --resume ID.")
    path = os.path.join(runs_dir, f"{run_id}-b", layout.CONFIG)
    pairing = read_json(path, Config, "a run's config").pairing if os.path.isfile(path) else None
    if pairing is None:
        raise InputError(
            f"{runs_dir}: has no comparison {run_id!r} to resume. Give its id without -a or -b, "
            "or drop --resume."
        )
    return pairing


def plan_sides(
    asked: Invocation, baseline: Baseline, options: ExecutionOptions
) -> tuple[Plan, Plan]:
    """Plan A and B. Nothing is made yet."""
    runs_dir, run_id = options.runs_dir, options.run_id or new_run_id()
    b = (resumed_plan if options.resumes else new_plan)(asked, runs_dir, f"{run_id}-b")
    for_a = baseline.applied_to(b.asked)
    # A kill may have come between the making of the two.
    if options.resumes and os.path.exists(os.path.join(runs_dir, f"{run_id}-a")):
        # Without the revision's name, A keeps the commit that it stored.
        a = resumed_plan(replace(for_a, revision=None), runs_dir, f"{run_id}-a", b)
    else:
        a = new_plan(for_a, runs_dir, f"{run_id}-a", b)
    return a, b


def pair_up(plans: tuple[Plan, Plan], baseline: Baseline, kept: dict[str, Any]) -> Pairing:
    """Put what both runs store of the comparison in their configs. `kept` are its options."""
    config = plans[1].config
    if config.pairing and config.trials != config.pairing.trials:
        raise InputError(
            f"this comparison has --trials {config.pairing.trials}. Keep that, or start anew."
        )
    pairing = Pairing(
        id=config.run_id.removesuffix("-b"),
        trials=config.trials or 1,
        baseline=without_keys(baseline),
        options=kept,
    )
    for plan in plans:
        plan.config.pairing = pairing
    return pairing


def run_to_reuse(baseline: Baseline, a: Plan) -> Run | None:
    """Return the run of `--reuse`, which must be of the same version as A."""
    if not baseline.reuse or a.is_resumed:
        return None
    return find_reusable(baseline.reuse, a)
