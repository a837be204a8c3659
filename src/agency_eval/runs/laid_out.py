"""A version's files for the length of a job, and what each of its trials is given of them."""

import contextlib
import os
import time

from agency_eval.core.errors import InputError
from agency_eval.runs.plan import Plan
from agency_eval.suites.inputs import Input
from agency_eval.worlds.home import home_folders
from agency_eval.worlds.input_files import InputFiles
from agency_eval.worlds.isolation import choose_isolation
from agency_eval.worlds.laying import Layout
from agency_eval.worlds.scratch import scratch_folder
from agency_eval.worlds.version import Isolation

_FIRST_LOOK_SECONDS, _SHARE_SPENT_LOOKING = 10, 0.02


class LaidOut:
    """Copies what it must of the project as it is now. `stack` clears that away."""

    def __init__(self, plan: Plan, stack: contextlib.AsyncExitStack, *, on_cluster: bool) -> None:
        assert plan.world
        source, asked = plan.world.source, plan.asked
        roots = source.project.roots
        isolation = _isolation(plan, roots, on_cluster=on_cluster)
        outside = [] if isolation == "none" else [*roots, *home_folders()]
        scratch = stack.enter_context(scratch_folder(outside))
        self._layout = Layout(source, isolation, scratch)
        self.version = self._layout.version
        self.version.variables |= plan.variables
        self._files = InputFiles(source, list(asked.agent_files), plan.world.input_folders, scratch)
        agent_folder = os.path.realpath(plan.agent.folder or os.curdir)
        self._agent_homes = list(dict.fromkeys([agent_folder, os.getcwd(), *roots]))
        self._next_look = time.monotonic() + _FIRST_LOOK_SECONDS

    def files_of(self, item: Input) -> tuple[str, dict[str, str]]:
        """Return the layer of an input's files, and the project's data that they replace."""
        replaced = self._files.replaced_data(item.files, self._agent_homes)
        return self._files.layer(item.files), replaced

    def is_time_to_look(self) -> bool:
        return time.monotonic() >= self._next_look

    def edited(self) -> list[str]:
        """List the files that trials read in place, and that the user has edited since."""
        started = time.monotonic()
        self._next_look = float("inf")
        edited = self._layout.edited()
        self._next_look = started + max(1, (time.monotonic() - started) / _SHARE_SPENT_LOOKING)
        return edited


def _isolation(plan: Plan, roots: list[str], *, on_cluster: bool) -> Isolation:
    asked = plan.asked
    if on_cluster and asked.isolation == "mount":
        raise InputError("a cluster's workers get a copy of the project. Drop --isolation mount.")
    if asked.cwd is not None:
        return "none"
    return "copy" if on_cluster else choose_isolation(asked.isolation, roots)
