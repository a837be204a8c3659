"""Working out what a version's worlds hold, and refusing what no world could get right."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from agency_eval.agents.command import CommandAgent
from agency_eval.agents.protocol import Agent
from agency_eval.checks.check import Command
from agency_eval.core.errors import InputError
from agency_eval.core.messages import listed
from agency_eval.core.secrets import is_env_file
from agency_eval.runs.file_patterns import refuse_guarded_links
from agency_eval.runs.options import Invocation
from agency_eval.suites.forms import suite_paths
from agency_eval.suites.inputs import Input
from agency_eval.worlds import git
from agency_eval.worlds.fingerprint import Fingerprint, take_fingerprint
from agency_eval.worlds.input_files import agent_places
from agency_eval.worlds.installs import require_own_code
from agency_eval.worlds.paths import files_under, is_within, is_within_any, place_of
from agency_eval.worlds.project import Project
from agency_eval.worlds.revision import Revision
from agency_eval.worlds.scratch import scratch_homes
from agency_eval.worlds.service import PORT
from agency_eval.worlds.source import Source, find_links, find_paths
from agency_eval.worlds.tops import project_top, repository_for_revision, top_of_outside_folder
from agency_eval.worlds.variables import read_env_files


class WorldPlan(msgspec.Struct):
    source: Source
    fingerprint: Fingerprint
    input_folders: list[str]
    """The `files` of each input that has its own."""


def needs_world(asked: Invocation, agent: Agent, inputs: list[Input]) -> bool:
    """Say whether any process is started for this version."""
    has_steps = any(item.setup or item.teardown for item in inputs)
    return agent.needs_process or bool(asked.serve) or has_steps


def check_world_options(asked: Invocation, agent: Agent, inputs: list[Input]) -> None:
    """Refuse the flags that contradict each other, or the kind of agent."""
    seeded = next((item for item in inputs if item.files), None)
    if asked.serve and agent.needs_process:
        raise InputError("--serve goes with --agent-url. Drop it.")
    if bool(asked.serve) != (PORT in (asked.agent_url or "")):
        raise InputError(
            f"--serve and a {PORT} in --agent-url go together, so that each version has a service "
            f'of its own, as in --serve "uvicorn app:app --port {PORT}" '
            f"--agent-url http://127.0.0.1:{PORT}/chat."
        )
    if seeded and not agent.needs_process:
        raise InputError(
            f"the input {seeded.id} has `files`, but an agent at a URL has no working directory. "
            "Drop that."
        )
    isolating = {
        "--baseline": asked.revision,
        "--setup": asked.setup,
        "--isolation": asked.isolation,
    }
    if not (agent.needs_process or asked.serve):
        for flag, value in (isolating | {"--link": asked.link, "--cwd": asked.cwd}).items():
            if value and (flag == "--baseline" or not needs_world(asked, agent, inputs)):
                raise InputError(
                    f"{flag} can't reach a service that is already running. Start it with "
                    f"--serve, or drop {flag}."
                )
    if asked.cwd is not None:
        _check_cwd(os.fspath(asked.cwd), seeded, [flag for flag in isolating if isolating[flag]])
    if asked.agent_files and not any(item.files_digest for item in inputs):
        raise InputError("--agent-files is for inputs that have `files`, and none does. Drop it.")


def plan_world(
    asked: Invocation, agent: Agent, suite: list[Input], runs_dir: Path, project: Project | None
) -> WorldPlan:
    """Find a version's files. `project` is an earlier look at today's, to share if it fits."""
    agent_folder = os.path.realpath(agent.folder or os.curdir)
    tops = _tops(asked, agent_folder, suite)
    if project is None or project.tops != sorted(tops):
        project = Project(tops, _hidden(asked, suite, runs_dir, [*tops, agent_folder]))
    harness = [place_of(path) for path in find_paths("--harness", asked.harness)]
    revision = None
    if asked.revision is not None:
        root = repository_for_revision(asked.revision, agent_folder)
        revision = Revision(asked.revision, root, project, harness)
        _require_entry(agent, revision, has_setup=bool(asked.setup))
        require_own_code(revision, agent.program(), agent_folder, has_setup=bool(asked.setup))
    source = Source(project, revision, find_links(asked.link))
    refuse_guarded_links(suite, source.links)
    folders = sorted({item.files for item in suite if item.files_digest})
    env_files = (each + name for each in folders for name in files_under(each))
    read_env_files(path for path in env_files if is_env_file(os.path.basename(path)))
    agent_files = _agent_files(asked, source, folders)
    if isinstance(agent, CommandAgent):
        _require_instructions_to_reach(agent, source, folders, [*harness, *agent_files])
    fingerprint = take_fingerprint(
        source, agent_files, has_setup=bool(asked.setup), has_own_data=asked.cwd is None
    )
    return WorldPlan(source, fingerprint, folders)


def _check_cwd(cwd: str, seeded: Input | None, isolating_flags: list[str]) -> None:
    if not os.path.isdir(cwd):
        raise InputError(f"--cwd {cwd}: no such directory. Check the path.")
    if seeded:
        raise InputError(
            f"the input {seeded.id} has `files`, which need a folder of its own. Drop --cwd."
        )
    for flag in isolating_flags:
        raise InputError(f"{flag} needs each version to have its own files. Drop it, or --cwd.")


def _tops(asked: Invocation, agent_folder: str, suite: list[Input]) -> set[str]:
    """Find the project's folders: the current one's, and any other that trials need."""
    tops = {project_top()}
    if asked.revision is not None:
        tops.add(repository_for_revision(asked.revision, agent_folder))
    # An input's files have no digest if they hold the suite, and so are the project.
    workdirs = {item.files for item in suite if item.files and not item.files_digest}
    for folder in (*sorted(workdirs), agent_folder):
        if not is_within_any(folder, tops) and (top := top_of_outside_folder(folder)):
            tops.add(top)
    return tops


def _hidden(asked: Invocation, suite: list[Input], runs_dir: Path, needed: list[str]) -> set[str]:
    """Find what holds the suite's answers, less any folder without which no agent could run."""
    needed = [*needed, os.getcwd(), os.path.expanduser("~"), sys.prefix, *scratch_homes()]
    paths = map(os.path.realpath, _of_the_suite(asked, suite, runs_dir))
    return {path for path in paths if not any(is_within(each, path) for each in needed)}


def _of_the_suite(asked: Invocation, suite: list[Input], runs_dir: Path) -> Iterator[str | Path]:
    yield runs_dir
    if asked.inputs:
        yield from suite_paths(Path(asked.inputs))
    commands = (check.command for item in suite for check in item.checks)
    yield from {each.files for each in commands if isinstance(each, Command) and each.files}
    # One input's files may hold another's solution. If any input has none, they may be its data.
    are_all_seeded = all(item.files_digest for item in suite)
    for folder in {item.files for item in suite if item.files_digest}:
        yield folder if are_all_seeded else f"{folder}/.git"


def _require_entry(agent: Agent, revision: Revision, *, has_setup: bool) -> None:
    """Refuse a revision that lacks the file that the agent starts from."""
    if (entry := agent.entry_file()) is None or entry in revision.ids or has_setup:
        return
    name = os.path.relpath(entry)
    if is_within_any(entry, revision.built):
        raise InputError(
            f"--baseline {revision.name} doesn't get {name}, which git ignores, as it was built "
            "from today's sources. Pass the command that builds it as --setup."
        )
    if entry in revision.removed or not os.path.exists(entry):
        raise InputError(
            f"--baseline {revision.name} has no {name}. If that is a new wrapper, give it to both "
            f"sides with --harness {name}. Or name A's agent with --baseline-agent."
        )


def _agent_files(asked: Invocation, source: Source, folders: list[str]) -> list[str]:
    """Return the real paths that `--agent-files` stands for. Some version must have each."""
    paths: list[str] = []
    for given in asked.agent_files:
        named = place_of(given)
        found = {path for folder in folders for path, _ in agent_places([given], folder, folders)}
        if source.ids_under(named):  # It then replaces any input's own file of that name.
            found = {named}
        if not any(os.path.lexists(path) or _was_ever_committed(path) for path in found):
            raise InputError(f"--agent-files {given}: no such file or folder. Check the path.")
        paths += found
    return paths


def _was_ever_committed(path: str) -> bool:
    """Say whether a baseline may have a file that today's version has removed."""
    root = git.repository_of(os.getcwd())
    return bool(root and git.ask_git(root, "log", "--all", "-1", "--format=%H", "--", path))


def _require_instructions_to_reach(
    agent: CommandAgent, source: Source, folders: list[str], settled: list[str]
) -> None:
    """Stop if the versions differ in a coding agent's instructions, and both would get the same."""
    if not (folders and source.revision):
        return
    named = [place_of(word.rpartition("=")[2]) for word in agent.words if word]
    named = [path for path in named if os.path.exists(path) and not is_within(os.getcwd(), path)]
    # Files that the revision has none of are a new part of the suite.
    new = [each for each in folders if not any(is_within(p, each) for p in source.revision.ids)]
    if changed := source.changed_instructions([*settled, *named, *new]):
        names = [os.path.relpath(path) for path in changed]
        raise InputError(
            f"the versions differ in {listed(names)}, which would not reach an agent that works in "
            f"an input's `files`. Pass --agent-files {names[0]} to give each side its own, or "
            f"--harness {names[0]} if it is no part of the agent."
        )
