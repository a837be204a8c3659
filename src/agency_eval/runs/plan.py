"""Checking the options of `run`, and working out what is to be run where."""

import os
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.agents.editable import editable_folders
from agency_eval.agents.kinds import NAMING_OPTIONS, make_agent
from agency_eval.agents.protocol import Agent
from agency_eval.agents.url import stored_header, stored_url
from agency_eval.checks.check import Command
from agency_eval.core import json_text
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside, read_json
from agency_eval.core.limits import MAX_TRIALS
from agency_eval.core.messages import counted, listed, nearest_hint, warn
from agency_eval.core.options import options_of
from agency_eval.core.secrets import (
    KEY_MARK,
    known_secrets,
    remember_secrets,
    secret_remover,
    secrets_among,
)
from agency_eval.runs import layout
from agency_eval.runs.file_patterns import require_guarded_files
from agency_eval.runs.layout import Config
from agency_eval.runs.options import Invocation
from agency_eval.runs.project import Project, Survey
from agency_eval.runs.provenance import Watch, version_of
from agency_eval.runs.reading import find_suite
from agency_eval.runs.revision import Revision
from agency_eval.runs.writing import check_unused
from agency_eval.suites.forms import suite_paths
from agency_eval.suites.inputs import Input, digest, is_portable
from agency_eval.suites.loading import load_suite


class Plan(msgspec.Struct, kw_only=True):
    """All that is settled before a run starts."""

    root: Path
    config: Config
    asked: Invocation
    agent: Agent
    workdir: str
    """The folder that trials work in, or in a copy of."""
    project: Project | None
    """What is copied for the trials. None if they work in `workdir` itself, or in no folder."""
    watch: Watch
    revision: Revision | None = None
    is_resumed: bool = False


def new_plan(asked: Invocation, runs_dir: StrPath, run_id: str | None) -> Plan:
    """Plan a run that does not exist yet."""
    root = _root(runs_dir, run_id or new_run_id())
    check_unused(root, "Choose another --run-id, or add --resume.")
    return _plan(asked, root)


def new_run_id() -> str:
    return f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.urandom(3).hex()}"


def resumed_plan(asked: Invocation, runs_dir: StrPath, run_id: str | None) -> Plan:
    """Plan the rest of a run, unless that would put two versions in it."""
    if run_id is None:
        raise InputError("--resume needs the run's id, as in --resume ID.")
    root = _root(runs_dir, run_id)
    if not (root / layout.CONFIG).is_file():
        raise InputError(
            f"{root}: no run to resume. Check the id and --runs-dir, or drop --resume."
        )
    stored = read_json(root / layout.CONFIG, Config, "a run's config.json")
    try:
        before = Invocation.from_stored(stored.provenance.get("invocation"))
    except ValueError:
        raise InputError(f"{root}: another tool made this run. Start a new one.") from None
    plan = _plan(_with_stored_options(asked, before), root)
    if change := _change(stored, before, plan):
        raise InputError(f"{root}: can't be resumed, as {change}. Undo that, or start a new run.")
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


def _root(runs_dir: StrPath, run_id: str) -> Path:
    if not is_portable(run_id):
        raise InputError(
            f"--run-id {run_id!r} can't name a folder. Use letters, digits, '.', '_' and '-'."
        )
    return Path(runs_dir, run_id)


def _plan(asked: Invocation, root: Path) -> Plan:
    agent = make_agent(asked)
    if not hasattr(os, "fork"):
        raise InputError("`agency eval run` needs Linux or macOS. On Windows, run it under WSL.")
    if asked.timeout is not None and not 0 < asked.timeout <= 1e7:
        raise InputError("--timeout must be a positive number of seconds.")
    if asked.trials is not None and not 1 <= asked.trials <= MAX_TRIALS:
        raise InputError(f"--trials must be from 1 to {MAX_TRIALS:,}.")
    if asked.inputs is not None:
        asked = replace(asked, inputs=find_suite(asked.inputs, root.parent))
    suite = _inputs(asked)
    if agent.needs_process and asked.cwd is None:
        require_guarded_files((check, item) for item in suite for check in item.checks)
    inputs = _chosen(suite, asked)
    for item in inputs:
        agent.check_input(item)
    _check_folders(asked, agent, inputs)
    hidden = suite_paths(Path(asked.inputs)) if asked.inputs else []
    commands = (check.command for item in inputs for check in item.checks)
    hidden += {Path(each.files) for each in commands if isinstance(each, Command) and each.files}
    hidden += [] if is_inside(os.curdir, root.parent) else [root.parent]
    project = None
    if agent.needs_process and asked.cwd is None:
        workdirs = {item.files or os.curdir for item in inputs if not item.files_digest}
        project = Survey(hidden, asked.link).project(
            list(workdirs), agent.folder, agent.label, _import_folders(agent)
        )
    revision = None
    if asked.revision is not None:
        if project is None:
            raise InputError(
                "--baseline needs a copy of the project for A, so not --cwd or --agent-url. "
                "Drop that, or name A with --baseline-agent."
            )
        revision = Revision(asked.revision, agent.folder or os.curdir, hidden)
        asked = replace(asked, revision=revision.commit)  # A branch may move.
    watch = Watch(agent, project, hidden, is_fixed=bool(revision))
    stored = _stored(asked)  # After the watch has read the .env files, whose keys are then known.
    label = stored.agent_cmd or agent.label
    config = Config(
        run_id=root.name,
        agent_label=label,
        inputs=inputs,
        started_at=timestamp(),
        trials=asked.trials or 1,
        provenance={
            "inputsSource": {"source": asked.inputs or "--goal"},
            "files": {},
            "agent": {"entry" if asked.agent else "command": label},
            "invocation": stored.stored_form(),
            "params": stored.params,
            **version_of(agent, revision, hidden),
        },
    )
    workdir = os.path.realpath(asked.cwd or os.curdir)
    return Plan(
        root=root,
        config=config,
        asked=asked,
        agent=agent,
        workdir=workdir,
        project=project,
        watch=watch,
        revision=revision,
    )


def _import_folders(agent: Agent) -> list[str]:
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [*filter(None, given), *editable_folders(agent.program())]


def _stored(asked: Invocation) -> Invocation:
    """Return the options as a run may store them, without any key."""
    remember_secrets(secrets_among({name: str(value) for name, value in asked.params.items()}))
    safe = replace(
        asked,
        user_model=asked.user_model if isinstance(asked.user_model, str) else None,
        agent_url=asked.agent_url and stored_url(asked.agent_url),
        agent_headers=tuple(map(stored_header, asked.agent_headers)),
    )
    return Invocation.from_stored(without_keys(safe.stored_form()))


def _inputs(asked: Invocation) -> list[Input]:
    if asked.inputs is None and not (asked.goal or "").strip():
        raise InputError("give --inputs SUITE or --goal TEXT.")
    if asked.inputs is None:
        return [Input(id="input-1", task=asked.goal, goal=asked.goal)]
    inputs = load_suite(asked.inputs, asked.columns(), goal=asked.goal)
    if unmeasured := [item.id for item in inputs if not (item.goal or item.checks or item.metrics)]:
        problem = (
            f"{asked.inputs}: no `goal` or `checks` for {counted(len(unmeasured), 'input')}: "
            f"{listed(unmeasured, 5)}."
        )
        if not asked.no_grade:
            raise InputError(f"{problem} Add either, or run without them by --no-grade.")
        warn(problem)
    return inputs


def _chosen(inputs: list[Input], asked: Invocation) -> list[Input]:
    """Apply `--only` and `--limit`."""
    if asked.limit is not None and asked.limit < 1:
        raise InputError("--limit must be at least 1.")
    known = dict.fromkeys([*(tag for item in inputs for tag in item.tags), *(i.id for i in inputs)])
    wanted = {
        name.strip()
        for names in asked.only
        for name in ([names] if names in known else names.split(","))
    }
    for name in sorted(wanted - known.keys()):
        hint = nearest_hint(name, list(known))
        raise InputError(f"--only {name}: no input has that id or tag. {hint[:300]}")
    chosen = [item for item in inputs if not wanted or not wanted.isdisjoint([item.id, *item.tags])]
    return chosen[: asked.limit]


def _check_folders(asked: Invocation, agent: Agent, inputs: list[Input]) -> None:
    seeded = next((item for item in inputs if item.files), None)
    if not agent.needs_process and (seeded or asked.cwd or asked.link):
        what = f"the input {seeded.id} has `files`" if seeded else "--cwd or --link is given"
        raise InputError(f"{what}, but an agent at a URL has no working directory. Drop that.")
    if asked.cwd is not None and not os.path.isdir(asked.cwd):
        raise InputError(f"--cwd {asked.cwd}: no such directory. Check the path.")
    if asked.cwd is not None and seeded:
        raise InputError(
            f"the input {seeded.id} has `files`, which need a folder of its own. Drop --cwd."
        )


def without_keys(options: object) -> dict[str, Any]:
    """Return options as plain values that may be stored."""
    return json_text.decode_as(
        secret_remover(known_secrets())(json_text.encode(options)), dict[str, Any]
    )


def differing_option(label: str | None, before: Invocation, plan: Plan) -> str | None:
    """Say how the options of a stored run made another agent than the plan's, if they did."""
    now = _stored(plan.asked)
    if label != plan.config.agent_label:
        return f"its agent was {label}"
    for name in ("params", "agent_stdin", "agent_body", "agent_output", "user_model", "cwd"):
        if getattr(before, name) != getattr(now, name):
            return f"{options_of(Invocation)[name].flag} was {getattr(before, name) or 'not given'}"
    return None


def _change(stored: Config, before: Invocation, plan: Plan) -> str | None:
    if problem := differing_option(stored.agent_label, before, plan):
        return problem
    if _suite_digest(stored) != _suite_digest(plan.config):
        return "the suite has changed"
    return plan.watch.change_since(stored.provenance)


def _suite_digest(config: Config) -> str:
    # Where the files are may change; what they hold may not.
    return digest([msgspec.structs.replace(item, files=None) for item in config.inputs])
