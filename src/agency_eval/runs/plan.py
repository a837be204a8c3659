"""Checking the options of `run`, and working out what is to be run where."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_json
from agency_eval.core.folders import agent_files, file_digest
from agency_eval.core.limits import MAX_TRIALS
from agency_eval.core.messages import counted, listed, warn
from agency_eval.core.secrets import KEY_MARK, without_secrets
from agency_eval.runs import layout
from agency_eval.runs.agents import Agent, command_agent, python_agent
from agency_eval.runs.layout import Config
from agency_eval.runs.writing import check_unused
from agency_eval.suites.inputs import Input, digest, is_portable
from agency_eval.suites.loading import load_suite

DEFAULT_TIMEOUT = 60


class Invocation(msgspec.Struct, rename="camel", omit_defaults=True):
    """The options that say what a run is. They are stored, so `--resume` needs only the id."""

    agent: str | None = None
    agent_cmd: str | None = None
    inputs: str | None = None
    goal: str | None = None
    cwd: str | None = None
    timeout: float | None = None
    no_grade: bool = False
    fresh_imports: bool = False
    trials: int | None = None


class Plan(msgspec.Struct):
    root: Path
    config: Config
    agent: Agent
    agent_files: list[str]
    timeout: float
    shared_cwd: str | None


def new_plan(asked: Invocation, runs_dir: StrPath, run_id: str | None) -> Plan:
    run_id = run_id or f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.urandom(3).hex()}"
    root = _root(runs_dir, run_id)
    check_unused(root, "Choose another --run-id, or add --resume.")
    return _plan(asked, root)


def resumed_plan(asked: Invocation, runs_dir: StrPath, run_id: str | None) -> Plan:
    if run_id is None:
        raise InputError("--resume needs the run's id, as in --resume ID.")
    root = _root(runs_dir, run_id)
    if not (root / layout.CONFIG).is_file():
        raise InputError(
            f"{root}: no run to resume. Check the id and --runs-dir, or drop --resume."
        )
    stored = read_json(root / layout.CONFIG, Config, "a run's config.json")
    try:
        before = msgspec.convert(stored.provenance.get("invocation"), Invocation)
    except msgspec.ValidationError:
        raise InputError(f"{root}: another tool made this run. Start a new one.") from None
    given = {key: value for key, value in msgspec.structs.asdict(asked).items() if value}
    for pair in (("agent", "agent_cmd"), ("inputs", "goal")):
        if given.keys() & pair:
            given = dict.fromkeys(pair) | given
    if "agent_cmd" not in given and KEY_MARK in (before.agent_cmd or ""):
        raise InputError("the command held a key, which was not stored. Pass --agent-cmd again.")
    plan = _plan(msgspec.structs.replace(before, **given), root)
    if change := _change(stored, plan.config):
        raise InputError(f"{root}: can't be resumed, as {change}. Undo that, or start a new run.")
    if (plan.config.trials or 1) < (stored.trials or 1):
        raise InputError(f"{root}: has {stored.trials} trials an input. Ask for as many or more.")
    plan.config.started_at = stored.started_at
    plan.config.continue_on_error = stored.continue_on_error
    plan.config.provenance["parallel"] = stored.provenance.get("parallel", [])
    return plan


def _root(runs_dir: StrPath, run_id: str) -> Path:
    if not is_portable(run_id):
        raise InputError(
            f"--run-id {run_id!r} can't name a folder. Use letters, digits, '.', '_' and '-'."
        )
    return Path(runs_dir, run_id)


def _plan(asked: Invocation, root: Path) -> Plan:
    if (asked.agent is None) == (asked.agent_cmd is None):
        raise InputError(
            "name the agent with one of --agent FILE[:FUNCTION] and --agent-cmd COMMAND."
        )
    if asked.timeout is not None and not 0 < asked.timeout <= 1e7:
        raise InputError("--timeout must be a positive number of seconds.")
    if asked.trials is not None and not 1 <= asked.trials <= MAX_TRIALS:
        raise InputError(f"--trials must be from 1 to {MAX_TRIALS:,}.")
    inputs = _inputs(asked)
    agent: Agent
    if asked.agent is not None:
        agent = python_agent(asked.agent, import_once=not asked.fresh_imports)
        label = f"{agent.target}:{agent.function}"
    else:
        agent = command_agent(asked.agent_cmd or "")
        label = asked.agent_cmd = without_secrets(asked.agent_cmd or "")
    files = agent_files(Path(agent.folder), Path(os.path.abspath(root.parent)))
    closure = [{"file": name, "sha256": file_digest(Path(agent.folder, name))} for name in files]
    config = Config(
        run_id=root.name,
        agent_label=label,
        inputs=inputs,
        started_at=timestamp(),
        trials=asked.trials or 1,
        provenance={
            "inputsSource": {"source": asked.inputs or "--goal"},
            "files": {},
            "agent": {"entry" if asked.agent else "command": label, "closure": closure},
            "invocation": asked,
        },
    )
    shared_cwd = _shared_cwd(asked.cwd, inputs)
    return Plan(root, config, agent, files, asked.timeout or DEFAULT_TIMEOUT, shared_cwd)


def _inputs(asked: Invocation) -> list[Input]:
    if (asked.inputs is None) == (not (asked.goal or "").strip()):
        raise InputError("give one of --inputs SUITE and --goal TEXT.")
    if asked.inputs is None:
        return [Input(id="input-1", task=asked.goal, goal=asked.goal)]
    inputs = load_suite(asked.inputs)
    if unmeasured := [item.id for item in inputs if not (item.goal or item.checks or item.metrics)]:
        problem = (
            f"{asked.inputs}: no `goal` or `checks` for {counted(len(unmeasured), 'input')}: "
            f"{listed(unmeasured, 5)}."
        )
        if not asked.no_grade:
            raise InputError(f"{problem} Add either, or run without them by --no-grade.")
        warn(problem)
    return inputs


def _shared_cwd(cwd: str | None, inputs: list[Input]) -> str | None:
    if cwd is None:
        return None
    if not os.path.isdir(cwd):
        raise InputError(f"--cwd {cwd}: no such directory. Check the path.")
    if seeded := next((item for item in inputs if item.files), None):
        raise InputError(
            f"the input {seeded.id} has `files`, which need a folder of its own. Drop --cwd."
        )
    return os.path.abspath(cwd)


def _change(before: Config, now: Config) -> str | None:
    if before.agent_label != now.agent_label:
        return f"its agent was {before.agent_label}"
    if _suite_digest(before) != _suite_digest(now):
        return "the suite has changed"
    old, new = _closure(before), _closure(now)
    changed = sorted({name for name, _ in old.items() ^ new.items()})
    return f"the agent's files have changed ({', '.join(changed[:5])})" if changed else None


def _suite_digest(config: Config) -> str:
    # Where the files are may change; what they hold may not.
    return digest([msgspec.structs.replace(item, files=None) for item in config.inputs])


def _closure(config: Config) -> dict[str, Any]:
    return {entry["file"]: entry["sha256"] for entry in config.provenance["agent"]["closure"]}
