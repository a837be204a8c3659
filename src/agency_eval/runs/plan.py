"""Checking the options of `run`, and working out what is to be run where."""

import os
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.agents.kinds import make_agent
from agency_eval.agents.protocol import Agent
from agency_eval.agents.url import UrlAgent, stored_header, stored_url
from agency_eval.core import json_text
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.key_files import is_secrets_file, key_files_near, remember_keys_in
from agency_eval.core.limits import MAX_TRIALS
from agency_eval.core.secrets import (
    options_without_secrets,
)
from agency_eval.runs.choosing import chosen_inputs, load_inputs
from agency_eval.runs.file_patterns import require_guarded_files
from agency_eval.runs.layout import Config
from agency_eval.runs.options import Invocation
from agency_eval.runs.provenance import commit_of
from agency_eval.runs.reading import find_suite
from agency_eval.runs.world_plan import WorldPlan, check_world_options, needs_world, plan_world
from agency_eval.runs.writing import check_unused
from agency_eval.suites.inputs import Input, is_portable
from agency_eval.worlds.revision import Revision
from agency_eval.worlds.service import PORT


class Plan(msgspec.Struct, kw_only=True):
    """All that is settled before a run starts."""

    root: Path
    config: Config
    asked: Invocation
    agent: Agent
    workdir: str
    """The real path of the folder that trials work in."""
    world: WorldPlan | None
    """None if no process is started, as for an endpoint that is already running."""
    variables: dict[str, str] = {}
    """Added to every process of the version: its set-up, its service, its hosts and its trials."""
    is_resumed: bool = False

    @property
    def revision(self) -> Revision | None:
        return self.world.source.revision if self.world else None


def new_plan(
    asked: Invocation, runs_dir: StrPath, run_id: str | None, beside: Plan | None = None
) -> Plan:
    """Plan a run that does not exist yet."""
    root = run_folder(runs_dir, run_id or new_run_id())
    check_unused(root, "Choose another --run-id, or add --resume.")
    return make_plan(asked, root, beside)


def new_run_id() -> str:
    return f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.urandom(3).hex()}"


def run_folder(runs_dir: StrPath, run_id: str) -> Path:
    if not is_portable(run_id):
        raise InputError(
            f"--run-id {run_id!r} can't name a folder. Use letters, digits, '.', '_' and '-'."
        )
    return Path(runs_dir, run_id)


def make_plan(asked: Invocation, root: Path, beside: Plan | None) -> Plan:
    """Plan the run at `root`. `beside` is another version's plan for the same suite and job."""
    agent = _agent(asked)
    _check_limits(asked)
    if asked.inputs is not None:
        asked = replace(asked, inputs=find_suite(asked.inputs, root.parent))
    suite = load_inputs(asked)
    inputs = chosen_inputs(suite, asked)
    agent = _fitted_to(inputs, agent, asked)
    check_world_options(asked, agent, inputs)
    if agent.needs_process and asked.cwd is None:
        require_guarded_files((check, item) for item in suite for check in item.checks)

    # Their keys must be known before anything is stored.
    folders = {os.curdir, agent.folder, *(item.files for item in inputs)}
    remember_keys_in(file for folder in folders if folder for file in key_files_near(folder))
    world = None
    if needs_world(asked, agent, inputs):
        project = beside.world.source.project if beside and beside.world else None
        world = plan_world(asked, agent, suite, root.parent, project)
        files = world.source.project.files_of_keys
        remember_keys_in(file for file in files if is_secrets_file(os.path.basename(file)))
    revision = world.source.revision if world else None
    if revision:
        asked = replace(asked, revision=revision.commit)  # A branch may move.
    return Plan(
        root=root,
        config=_config(root.name, asked, agent, inputs, world),
        asked=asked,
        agent=agent,
        workdir=os.path.realpath(asked.cwd or os.curdir),
        world=world,
    )


def without_keys(options: object) -> dict[str, Any]:
    """Return options as plain values that may be stored."""
    stored: dict[str, Any] = options_without_secrets(json_text.decode(json_text.encode(options)))
    return stored


def _agent(asked: Invocation) -> Agent:
    """Describe the agent. The port of a service is filled in where that is started."""
    url = asked.agent_url or ""
    if PORT not in url:
        return make_agent(asked)
    agent = make_agent(replace(asked, agent_url=url.replace(PORT, "1")))
    assert isinstance(agent, UrlAgent)
    return msgspec.structs.replace(agent, url=url, label=stored_url(url))


def _check_limits(asked: Invocation) -> None:
    if not hasattr(os, "fork"):
        raise InputError("`agency eval run` needs Linux or macOS. On Windows, run it under WSL.")
    if asked.timeout is not None and not 0 < asked.timeout <= 1e7:
        raise InputError("--timeout must be a positive number of seconds.")
    if asked.trials is not None and not 1 <= asked.trials <= MAX_TRIALS:
        raise InputError(f"--trials must be from 1 to {MAX_TRIALS:,}.")


def _fitted_to(inputs: list[Input], agent: Agent, asked: Invocation) -> Agent:
    """Check that the agent can be given each input, and tell it which parameters they add."""
    by_names = {tuple(sorted(item.params)): item for item in inputs}
    for item in (item for item in by_names.values() if item.params):
        try:
            _agent(replace(asked, params={**item.params, **asked.params}))
        except InputError as error:
            raise InputError(f"the `params` of the input {item.id}: {error}") from None
    for item in inputs:
        agent.check_input(item)
    return msgspec.structs.replace(agent, input_params=tuple(by_names))


def _config(
    run_id: str, asked: Invocation, agent: Agent, inputs: list[Input], world: WorldPlan | None
) -> Config:
    stored = _stored(asked)
    label = stored.agent_cmd or agent.label
    return Config(
        run_id=run_id,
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
            **commit_of(agent, world.source if world else None),
        },
    )


def _stored(asked: Invocation) -> Invocation:
    """Return the options as a run may store them, without any key."""
    safe = replace(
        asked,
        user_model=asked.user_model if isinstance(asked.user_model, str) else None,
        agent_url=asked.agent_url and stored_url(asked.agent_url),
        agent_headers=tuple(map(stored_header, asked.agent_headers)),
    )
    return Invocation.from_stored(without_keys(safe.stored_form()))
