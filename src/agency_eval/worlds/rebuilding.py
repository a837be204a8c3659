"""Putting a finished trial's files together again, from those that its run kept."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.folders import CACHES, all_files, holds_dependencies, holds_runs
from agency_eval.core.secrets import known_secrets
from agency_eval.worlds import repositories
from agency_eval.worlds.home import home_folders
from agency_eval.worlds.isolation import choose_isolation
from agency_eval.worlds.launcher import Finished
from agency_eval.worlds.laying import Layout
from agency_eval.worlds.once import Errand, Laid, Task
from agency_eval.worlds.paths import clear_way, copy_file, copy_tree, files_under
from agency_eval.worlds.project import Project
from agency_eval.worlds.scratch import scratch_folder
from agency_eval.worlds.setting_up import SettingUp
from agency_eval.worlds.source import Source
from agency_eval.worlds.tops import project_top
from agency_eval.worlds.world import FILES


@contextlib.contextmanager
def rebuilt_folder(kept: str, project_folder: str | None, deleted: list[str]) -> Iterator[str]:
    """Yield a temporary copy of a trial's working folder.

    Args:
        kept: The files that the run kept.
        project_folder: The folder that holds the others, unless `kept` has them all.
        deleted: The names of those that the trial removed.
    """

    def is_left_out(entry: os.DirEntry[str]) -> bool:
        if entry.name in (".git", *CACHES):
            return True
        folder = Path(entry.path)
        return entry.is_dir() and (holds_dependencies(folder) or holds_runs(folder))

    with scratch_folder([project_folder] if project_folder else []) as layer:
        os.mkdir(layer + FILES)
        if project_folder:
            copy_tree(project_folder, layer + FILES, is_left_out)
        for name in deleted:
            clear_way(layer, f"{FILES}/{name}")
        for name in files_under(kept):
            copy_file(kept + name, clear_way(layer, FILES + name))
        yield layer + FILES


def run_in_rebuilt_world(
    kept: str,
    project_folder: str | None,
    deleted: list[str],
    *,
    command: str,
    hidden_tests: str | None,
    timeout: float,
) -> Finished:
    """Run a command on those files, in a world of today's project. Raises InputError."""
    project = Project([project_top()], ())
    try:
        isolation = choose_isolation(None, project.roots)
    except InputError:  # The command is the user's own, and needs no fence.
        isolation = "copy"
    with scratch_folder([*project.roots, *home_folders()]) as scratch:
        version = SettingUp(Layout(Source(project, None, []), isolation, scratch).version, None)
        task = Task(
            version=version.finish(),
            name="check",
            workdir=project_folder or os.getcwd(),
            command=command,
            timeout=timeout,
            secrets=known_secrets(),
        )
        if project_folder:
            task.removed = deleted
            task.laid = [Laid(kept, [name[1:] for name in files_under(kept)], follow_links=False)]
        else:
            task.files = f"{scratch}/kept"
            copy_tree(kept, task.files + FILES, lambda entry: entry.name == ".git")
            repositories.commit_files(task.files + FILES)
        if hidden_tests:
            names = list(all_files(Path(hidden_tests)))
            task.laid = [*task.laid, Laid(os.path.abspath(hidden_tests), names, follow_links=True)]
        done = Errand(task).wait()
    if done.error:
        raise InputError(done.error)
    return done.finished
