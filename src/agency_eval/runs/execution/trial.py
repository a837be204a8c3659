"""Running one trial from start to finish. Every agent and every executor comes through here."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from agency_eval.agents.conversation import AskUser, Conversation, UserMessage
from agency_eval.agents.outages import Outage
from agency_eval.agents.protocol import (
    Agent,
    AgentFailed,
    AgentTimedOut,
    OpenAgent,
    Response,
    Surroundings,
)
from agency_eval.checks.kept import KeptResult
from agency_eval.core import json_text
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.files import write_atomic, write_json
from agency_eval.core.messages import first_line, one_line
from agency_eval.core.secrets import (
    known_secrets,
    remember_secrets,
    secret_remover,
    without_secrets,
)
from agency_eval.gateway.tickets import Report
from agency_eval.records.record import FileChange, UserSpend
from agency_eval.records.transcript import Transcript
from agency_eval.runs import layout
from agency_eval.runs.execution.faults import advice_for, require_room
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.execution.seen_outages import outage_seen
from agency_eval.runs.execution.stage import Stage
from agency_eval.runs.execution.trial_log import TrialLog
from agency_eval.runs.execution.world_checks import check_in_world
from agency_eval.runs.trial import TIMEOUT, Trial
from agency_eval.runs.writing import clear_trial, finish_trial
from agency_eval.traces.events import error_event
from agency_eval.traces.scope import TRACE_ID_VARIABLE
from agency_eval.traces.writer import new_id

_TAIL_BYTES = 64 * 1024


def run_trial(
    spec: TrialSpec,
    agent: Agent,
    ask_user: AskUser,
    stage: Stage | None = None,
    is_abandoned: Callable[[], bool] = lambda: False,
) -> Trial:
    """Run a trial, and leave its files in the run. Raises UnfinishedError if that can't be done."""
    if spec.input.params:
        agent = msgspec.structs.replace(agent, params=spec.input.params | agent.params)
    surroundings = Surroundings(trial_id=new_id(), timeout=spec.timeout)
    with contextlib.ExitStack() as stack:
        if stage:
            stack.enter_context(stage)
            stage.launcher.variables[TRACE_ID_VARIABLE] = surroundings.trial_id
            surroundings.launcher = stage.launcher if agent.needs_process else None
        talk = _Talk(spec, surroundings, ask_user)
        talk.hold(agent)
        if is_abandoned():
            raise UnfinishedError("the run was stopped.")
        seen = spec.ticket.hand_in() if spec.ticket else None
        trial = _store(spec, talk, seen, stage if agent.needs_process else None)
        results: dict[str, KeptResult] = {}
        if stage and trial.status == "ok" and not talk.outage:
            results = _check(spec, stage, has_files=agent.needs_process)
    transcript, trial = trial.transcript, trial.summed_up(spec.input)
    if seen and (cut_short := seen.refusal or seen.disturbed):
        return msgspec.structs.replace(
            trial, status="missing", failure=None, error=cut_short, refusal=seen.refusal
        )
    outage = talk.outage and Outage(one_line(first_line(trial.error), 300), talk.outage.status)
    if seen and not outage:
        outage = outage_seen(seen, trial, transcript, spec.input, results)
    if outage:  # It stays unfinished, with its logs, so that it is run again.
        outage.cost_usd = trial.cost_usd
        return msgspec.structs.replace(
            trial, status="missing", failure=None, error=outage.error, outages=(outage,)
        )
    record = transcript.record if transcript else None
    finish_trial(Path(spec.input_folder), spec.number, record, talk.error)
    return trial


class _Talk:
    """The turns of one trial, with what is learnt of it on the way."""

    def __init__(self, spec: TrialSpec, surroundings: Surroundings, ask_user: AskUser) -> None:
        self._item, self._surroundings = spec.input, surroundings
        self._conversation = Conversation(spec.input, ask_user)
        self.log = TrialLog(surroundings.trial_id)
        self.error: str | None = None
        self.outage: Outage | None = None
        self.agent_seconds = 0.0
        self.shows_calls = False
        self.last_response = Response()
        self.user = UserSpend()
        self._turns = 0

    def hold(self, agent: Agent) -> None:
        try:
            with contextlib.closing(agent.open(self._surroundings)) as opened:
                self.log = TrialLog(self._surroundings.trial_id)  # Its times start after imports.
                for given in self._conversation.history:
                    self.log.add_turn(given["role"], given.get("content") or "", given=True)
                while (message := self._next_message()).text is not None:
                    self._take_turn(opened, message)
        except (AgentFailed, InputError) as failure:
            self.error = str(failure)
            self.outage = failure.outage if isinstance(failure, AgentFailed) else None
            kind = TIMEOUT if isinstance(failure, AgentTimedOut) else "runtimeError"
            self.log.add(error_event(self.error, kind))

    def _next_message(self) -> UserMessage:
        message = self._conversation.next_message()
        self.user.add(message.cost_usd, message.duration_ms)
        return message

    def _take_turn(self, opened: OpenAgent, message: UserMessage) -> None:
        self._turns += 1
        launcher = self._surroundings.launcher
        has_process = launcher is not None
        statelog = f"{launcher.world.logs}/{self._turns}.jsonl" if launcher else ""
        turn = self._conversation.turn(message, statelog)
        if turn.is_conversation:
            self.log.add_turn("user", turn.latest)
        response, failure, started = Response(shows_calls=has_process), None, time.perf_counter()
        try:
            response = opened.send(turn)
        except AgentFailed as error:
            failure = error
        self.agent_seconds += time.perf_counter() - started - response.waited
        self.shows_calls |= response.shows_calls
        self.last_response = response
        if failure:
            opened.close()  # So that nothing more is written to its log while that is read.
        own = self.log.add_agents_file(statelog)
        if self._turns == 1 and not (own and own.eval_values):
            task = self._item.task
            self.log.add_value("evalValueRecorded", turn.latest if task is None else task)
        if failure:
            raise failure
        for event in response.events:
            self.log.add(event)
        self._reply(response, own.final_output.value if own and own.final_output else UNSET)

    def _reply(self, response: Response, recorded: Any) -> None:
        reply = response.value if recorded is UNSET else recorded
        if reply is UNSET and response.lost:
            raise AgentFailed(response.lost)
        is_conversation = self._item.is_conversation
        if reply is UNSET:
            if self._item.turns or self._item.user:
                raise AgentFailed(f"it gave no response in turn {self._turns}")
            return
        if recorded is UNSET or is_conversation:
            self.log.add_value("evalOutputRecorded", reply)
        if is_conversation:
            self.log.add_turn("assistant", reply)
            self._conversation.add_reply(reply)


def _store(spec: TrialSpec, talk: _Talk, seen: Report | None, stage: Stage | None) -> Trial:
    """Write all of a trial's files but those that mark it as finished."""
    remember_secrets(seen.keys if seen else ())
    input_folder, secrets = Path(spec.input_folder), known_secrets()
    remove_secrets = secret_remover(secrets)
    clear_trial(input_folder, spec.number)
    spec.folder.mkdir(parents=True, exist_ok=True)
    write_json(input_folder / layout.INPUT, spec.input)
    ending: dict[str, Any] = {"type": "trialEnd", "timeTaken": 1000 * talk.agent_seconds}
    if stage:
        ending["changedFiles"] = _store_from_world(spec, talk, stage, remove_secrets)
    if seen:
        talk.log.add_seen(seen.events)
        talk.shows_calls |= seen.totals.calls > 0
        ending["gateway"] = seen.totals
    if talk.last_response.has_marked_tools or not talk.shows_calls:
        ending["callsHidden"] = not talk.shows_calls
    if unmarked := talk.last_response.unmarked_functions:
        ending["unmarkedFunctions"] = unmarked
    talk.log.add(ending | ({"user": talk.user} if spec.input.user else {}))
    try:
        transcript = Transcript(talk.log.write(spec.folder / layout.STATELOG, remove_secrets))
        talk.error = talk.error or transcript.failure
    except InputError as problem:
        transcript, talk.error = None, talk.error or str(problem)
    talk.error = talk.error and without_secrets(talk.error, secrets)
    status: Literal["ok", "failed"] = "ok" if talk.error is None else "failed"
    large_write = stage.large_write() if stage else None
    return Trial(status, transcript, talk.error, number=spec.number, large_write=large_write)


def _store_from_world(
    spec: TrialSpec, talk: _Talk, stage: Stage, remove_secrets: Callable[[bytes], bytes]
) -> list[FileChange] | None:
    """Store what the agent printed and the files that it left, and return its changes."""
    stdout, stderr = stage.launcher.supervisor.take_output()
    for name, text in ((layout.STDOUT, stdout), (layout.STDERR, stderr)):
        (spec.folder / name).write_bytes(remove_secrets(text))
    complaints = f"{talk.error or ''}\n{stderr[-_TAIL_BYTES:].decode(errors='replace')}"
    require_room(talk.error and complaints, stage.world.folder, spec.folder)
    stage.require_sound_world(complaints, stdout[-_TAIL_BYTES:].decode(errors="replace"))
    if talk.error and (advice := advice_for(stage.world, complaints)):
        talk.error += f"\n{advice}"
    kept = Path(spec.input_folder, layout.workdir(spec.number))
    kept.mkdir(exist_ok=True)
    if not stage.starts:
        return None
    changes = stage.changes()
    stage.keep(kept, remove_secrets)
    return changes


def _check(spec: TrialSpec, stage: Stage, *, has_files: bool) -> dict[str, KeptResult]:
    results = check_in_world(spec, stage, has_files=has_files) if stage.world.project else {}
    if results:
        write_atomic(spec.folder / layout.COMMANDS, json_text.encode(results, indent=2))
    return results
