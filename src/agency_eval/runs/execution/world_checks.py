"""Making the checks that need a trial's world, before that world is gone."""

import functools
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from agency_eval.checks.check import Command
from agency_eval.checks.commands import as_command, command_key
from agency_eval.checks.file_rules import settle_file_contains
from agency_eval.checks.kept import KeptResult
from agency_eval.core.files import read_json, write_json
from agency_eval.core.folders import all_files
from agency_eval.core.python_files import split_reference
from agency_eval.runs import layout
from agency_eval.runs.execution import function_checks
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.execution.stage import Stage
from agency_eval.worlds.checkpoint import Checkpoint
from agency_eval.worlds.launcher import NOT_FOUND
from agency_eval.worlds.paths import copy_file, copy_tree, is_within_any

_FUNCTION_SECONDS = 600

_Results = dict[str, KeptResult]


def check_in_world(spec: TrialSpec, stage: Stage, *, has_files: bool) -> _Results:
    """Return the results to keep. Each check, and the teardown, finds what the agent left.

    `has_files` is False for an agent at a URL, whose own files can't be seen.
    """
    results: _Results = {}
    checks = spec.input.checks
    for wanted in (check.file_contains for check in checks if check.file_contains and has_files):
        results |= settle_file_contains(wanted, stage.read(wanted.path))
    jobs: list[Callable[[], _Results]] = []
    if spec.functions:
        jobs.append(functools.partial(_call_functions, spec, stage))
    for command in (as_command(check.command) for check in checks if check.command):
        if not (command.files and stage.is_shared):  # The service would see the hidden tests.
            jobs.append(functools.partial(_run_command, command, spec, stage))
    world, left = stage.world, []
    is_needed_again = len(jobs) + bool(spec.input.teardown) > 1
    if is_needed_again:
        left = [Checkpoint(world, each.area, f"left-{n}") for n, each in enumerate(stage.starts)]
    for job in jobs:
        _lay_todays_files(stage)
        results |= job()
        stage.launcher.supervisor.end_all()
        for checkpoint in left:
            checkpoint.restore()
    return results


def _lay_todays_files(stage: Stage) -> None:
    """Give a baseline today's files where it left its own alone, so both sides get one check."""
    world, version = stage.world, stage.world.version
    if not (version.differences and stage.starts):
        return
    project = stage.starts[-1]
    changed = set(project.changed())
    paths = [path for path in version.differences if path not in changed]
    for path in filter(project.current, paths):
        world.make_room(project.area, path)
    for path in paths:
        today = version.todays + path
        if os.path.islink(today) or os.path.isfile(today):
            copy_file(today, world.make_room(project.area, path))


def _run_command(command: Command, spec: TrialSpec, stage: Stage) -> _Results:
    digest = None
    if command.files:
        tests = spec.hidden_tests[command.files]
        digest = tests.digest
        stage.world.lay(tests.folder, all_files(Path(tests.folder)), follow_links=True)
    finished = stage.checks_launcher.run(command.run, command.timeout_sec)
    stage.require_sound_world(finished.problem or "")
    if finished.exit_code == NOT_FOUND:
        return {command_key(command): KeptResult(digest, missing=finished.problem)}
    return {command_key(command): KeptResult(digest, finished.problem)}


def _call_functions(spec: TrialSpec, stage: Stage) -> _Results:
    world = stage.world
    folder = Path(world.logs, f"functions-{os.getpid()}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shutil.copyfile(spec.folder / layout.STATELOG, folder / layout.STATELOG)
    calls = []
    for number, (kind, reference) in enumerate(spec.functions):
        file = os.path.join(world.version.start_folder, split_reference(reference)[0])
        located = world.locate(file)
        if is_within_any(file, world.version.hidden) and os.path.isfile(file):
            copy_tree(os.path.dirname(file), copy := f"{folder}/{number}", _is_not_python)
            located = f"{copy}/{os.path.basename(file)}"
        calls.append(function_checks.Call(kind, reference, located))
    start_folder = world.locate(world.version.start_folder)
    job = function_checks.Job(spec.input, calls, start_folder, world.workdir)
    write_json(folder / function_checks.JOB, job)
    words = [world.locate(sys.executable), "-P", "-m", function_checks.__name__, str(folder)]
    finished = stage.checks_launcher.run(words, _FUNCTION_SECONDS)
    stage.require_sound_world(finished.problem or "")
    if finished.problem:
        return {}
    return read_json(folder / function_checks.RESULTS, _Results, "checks' results")


def _is_not_python(entry: os.DirEntry[str]) -> bool:
    return not entry.name.endswith(".py")
