"""What a run records of where its agent came from."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from agency_eval.agents.protocol import Agent
from agency_eval.core.folders import file_digest
from agency_eval.records import fields
from agency_eval.worlds import git
from agency_eval.worlds.paths import is_within_any
from agency_eval.worlds.source import Source


def commit_of(agent: Agent, source: Source | None) -> dict[str, Any]:
    """Return the agent's commit, whether it has changes beyond that, and its folder there."""
    folder = os.path.realpath(agent.folder or os.curdir)
    if source and (revision := source.revision):
        root, state = revision.root, {"commit": revision.commit, "clean": True}
    elif (root := git.repository_of(folder) or "") and (commit := _head(root)):
        checkout = source.project.checkouts.get(root) if source else None
        is_clean = checkout.is_clean() if checkout else git.ask_git(root, "status", "-s") == ""
        state = {"commit": commit, "clean": is_clean}
    else:
        return {"git": None, "folder": os.path.relpath(folder)}
    return {"git": state, "folder": os.path.relpath(folder, root)}


def outside_sources(sources: Iterable[str], roots: list[str]) -> list[dict[str, str]]:
    """Digest the files that the agent loaded from outside the project, which no fingerprint has."""
    paths = sorted({os.path.realpath(path) for path in sources if os.path.isfile(path)})
    return [
        {"file": os.path.relpath(path), "sha256": file_digest(Path(path))}
        for path in paths
        if not is_within_any(path, roots)
    ]


def changed_sources(provenance: dict[str, Any]) -> list[str]:
    """List those of a run that have since changed or gone."""
    stored = fields.member(provenance.get("agent"), "closure") or []
    return [
        entry["file"]
        for entry in stored
        if not os.path.isfile(entry["file"]) or file_digest(Path(entry["file"])) != entry["sha256"]
    ]


def _head(root: str) -> str | None:
    return git.ask_git(root, "rev-parse", "--verify", "HEAD")
