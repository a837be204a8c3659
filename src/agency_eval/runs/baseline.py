"""Making sure that the baseline of a revision runs that revision's code, and none of today's."""

import importlib.metadata
import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from agency_eval.agents.editable import site_folders
from agency_eval.agents.protocol import Agent
from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside
from agency_eval.records import fields
from agency_eval.runs.revision import Revision


def as_of_revision(agent: Agent, revision: Revision, snapshot: Path) -> Agent:
    """Turn the snapshot into the revision's, and return the agent to run in it."""
    revision.apply(snapshot)
    entry = agent.entry_file() or ""
    is_gone = entry in revision.differences or (entry and not os.path.exists(entry))
    if is_gone and not os.path.exists(f"{snapshot}{entry}"):
        raise InputError(
            f"--baseline {revision.name} has no {os.path.relpath(entry)}. Name the agent that it "
            "has with --baseline-agent, or choose another revision."
        )
    _refuse_installed_copies(agent, revision)
    # A package may be installed from another checkout, which is then neither side's.
    names = [os.path.relpath(path, revision.root) for path in revision.differences]
    files = (os.path.join(root, name) for root in revision.checkouts() for name in names)
    return msgspec.structs.replace(agent, off_limits=frozenset(files))


def _refuse_installed_copies(agent: Agent, revision: Revision) -> None:
    """Stop if both sides would import one installed copy of code that differs between them."""
    changed = [path for path in revision.differences if path.endswith(".py")]
    for installed in importlib.metadata.distributions(
        path=list(map(str, site_folders(agent.program())))
    ):
        origin = json_text.decode(installed.read_text("direct_url.json") or "{}")
        source = urlsplit(fields.text(fields.member(origin, "url")) or "")
        is_editable = fields.member(fields.member(origin, "dir_info"), "editable")
        if (
            is_editable
            or source.scheme != "file"
            or not is_inside(unquote(source.path), revision.root)
        ):
            continue
        for file in installed.files or ():
            is_hidden = os.path.exists(os.path.join(agent.folder or "", file.parts[0]))
            if not is_hidden and any(path.endswith(f"/{file}") for path in changed):
                raise InputError(
                    f"{installed.name} is installed as a copy, so both sides would import the same "
                    f"{file}. Install it with `pip install -e`."
                )
