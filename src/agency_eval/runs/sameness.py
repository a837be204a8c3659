"""Whether a stored run is of the same version as a plan, as `--resume` and `--reuse` need."""

from pathlib import Path
from typing import Any

from agency_eval.agents.url import URL_OPTIONS
from agency_eval.core.files import read_json
from agency_eval.core.messages import listed
from agency_eval.core.options import options_of
from agency_eval.runs import layout
from agency_eval.runs.options import Invocation
from agency_eval.runs.plan import Plan
from agency_eval.runs.provenance import changed_sources
from agency_eval.worlds.fingerprint import UNWATCHED, Fingerprint

_SHAPING_OPTIONS = (
    *("params", "agent_stdin", "user_model"),
    *(name for name in URL_OPTIONS if name != "agent_headers"),
    *("cwd", "setup", "serve", "agent_files"),
)


def version_difference(root: Path, label: str | None, provenance: Any, plan: Plan) -> str | None:
    """Say how the run at `root` had another version than the plan's, if it did."""
    before = Invocation.from_stored(provenance["invocation"])
    now = Invocation.from_stored(plan.config.provenance["invocation"])
    if label != plan.config.agent_label:
        return f"its agent was {label}"
    for name in _SHAPING_OPTIONS:
        if getattr(before, name) != getattr(now, name):
            return f"{options_of(Invocation)[name].flag} was {getattr(before, name) or 'not given'}"
    if plan.world is None:
        return None
    if not (root / layout.FINGERPRINT).is_file():
        return "an earlier release made it, and did not record all its files and variables"
    if provenance.get("folder") != plan.config.provenance["folder"]:
        return f"its agent was in {provenance.get('folder')}"
    earlier = read_json(root / layout.FINGERPRINT, Fingerprint, "a run's fingerprint")
    if change := plan.world.fingerprint.change_since(earlier):
        return f"{change}. If that can't matter to the agent, list it in ${UNWATCHED}"
    if changed := changed_sources(provenance):
        return f"the agent's files have changed ({listed(changed, 5)})"
    return None
