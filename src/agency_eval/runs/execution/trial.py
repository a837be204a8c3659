"""Running one trial from start to finish. Every agent and every executor comes through here."""

import contextlib
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from agency_eval.agents.conversation import AskUser, Conversation, UserMessage
from agency_eval.agents.outages import Outage
from agency_eval.agents.process import Supervisor
from agency_eval.agents.protocol import (
    Agent,
    AgentFailed,
    AgentTimedOut,
    OpenAgent,
    Response,
    Surroundings,
)
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.files import write_json
from agency_eval.core.folders import remove_tree
from agency_eval.core.limits import MEGABYTE
from agency_eval.core.messages import first_line, one_line
from agency_eval.core.secrets import known_secrets, secret_remover, without_secrets
from agency_eval.records.record import FileChange, UserSpend
from agency_eval.records.transcript import Transcript
from agency_eval.runs import layout
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.execution.trial_log import TrialLog
from agency_eval.runs.execution.workspace import WatchedCopy, all_paths, keep_files
from agency_eval.runs.trial import TIMEOUT, Trial
from agency_eval.runs.writing import clear_trial, finish_trial
from agency_eval.traces.events import error_event
from agency_eval.traces.writer import new_id

_NO_ROOM = re.compile(r"No space left|ENOSPC|quota exceeded|File too large|File size limit")


class Slot:
    """The folders and the supervisor of a process that runs one trial at a time."""

    def __init__(self, folder: Path, snapshot: str | None, supervisor: Supervisor) -> None:
        self.folder, self.supervisor = folder, supervisor
        folder.mkdir()
        self._project = None
        if snapshot is not None:
            self._project = WatchedCopy(snapshot, str(folder / "project"), follow_links=False)
        self._inputs_files: WatchedCopy | None = None

    def surroundings(self, workdir: str, timeout: float, files: str | None = None) -> Surroundings:
        """Get the folders ready for a trial that works in `workdir`, or in a copy of `files`."""
        scratch = self.folder / "logs"
        remove_tree(scratch)
        scratch.mkdir()
        surroundings = Surroundings(
            trial_id=new_id(),
            timeout=timeout,
            project_copy=self._project.path if self._project else None,
            scratch=scratch,
            supervisor=self.supervisor,
        )
        surroundings.workdir = surroundings.locate(workdir)
        self._inputs_files = None
        if files:
            surroundings.workdir = str(self.folder / "input" / "files")
            remove_tree(self.folder / "input")
            self._inputs_files = WatchedCopy(files, surroundings.workdir, follow_links=True)
        return surroundings

    def collect(
        self, workdir: str, target: Path | None, remove_secrets: Callable[[bytes], bytes]
    ) -> list[FileChange] | None:
        """Keep what a trial left in `target`, put the copy right, and list the changes."""
        if self._project is None:
            return None
        watched = self._inputs_files or self._project
        touched = watched.touched()
        changes = watched.changes(touched, workdir)
        if target is not None:
            names = all_paths(workdir) if self._inputs_files else [c.path for c in changes]
            keep_files(workdir, names, target, remove_secrets)
        self._project.restore(self._project.touched() if self._inputs_files else touched)
        return changes


def run_trial(
    spec: TrialSpec,
    agent: Agent,
    ask_user: AskUser,
    slot: Slot | None = None,
    is_abandoned: Callable[[], bool] = lambda: False,
) -> Trial:
    """Run a trial, and leave its files in the run. Raises UnfinishedError if that can't be done."""
    if slot:
        surroundings = slot.surroundings(spec.workdir, spec.timeout, spec.files)
    else:
        surroundings = Surroundings(trial_id=new_id(), timeout=spec.timeout)
    talk = _Talk(spec, surroundings, ask_user)
    try:
        talk.hold(agent)
    except UnfinishedError:
        if slot:
            slot.supervisor.take_output()
            slot.collect(surroundings.workdir, None, bytes)
        raise
    if is_abandoned():
        raise UnfinishedError("the run was stopped.")
    return _store(spec, talk, slot, surroundings)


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
        has_process = self._surroundings.supervisor is not None
        statelog = str(self._surroundings.scratch / f"{self._turns}.jsonl") if has_process else ""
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


def _store(spec: TrialSpec, talk: _Talk, slot: Slot | None, surroundings: Surroundings) -> Trial:
    input_folder, secrets = Path(spec.input_folder), known_secrets()
    remove_secrets, error = secret_remover(secrets), talk.error
    clear_trial(input_folder, spec.number)
    spec.folder.mkdir(parents=True, exist_ok=True)
    write_json(input_folder / layout.INPUT, spec.input)
    ending: dict[str, Any] = {"type": "trialEnd", "timeTaken": 1000 * talk.agent_seconds}
    if slot:
        stdout, stderr = slot.supervisor.take_output()
        complaint = error and error + stderr[-8192:].decode(errors="replace")
        _require_room(complaint, slot.folder, spec.folder)
        (kept := input_folder / layout.workdir(spec.number)).mkdir(exist_ok=True)
        ending["changedFiles"] = slot.collect(surroundings.workdir, kept, remove_secrets)
        for name, text in ((layout.STDOUT, stdout), (layout.STDERR, stderr)):
            (spec.folder / name).write_bytes(remove_secrets(text))
    if talk.last_response.has_marked_tools or not talk.shows_calls:
        ending["callsHidden"] = not talk.shows_calls
    if unmarked := talk.last_response.unmarked_functions:
        ending["unmarkedFunctions"] = unmarked
    talk.log.add(ending | ({"user": talk.user} if spec.input.user else {}))
    try:
        transcript = Transcript(talk.log.write(spec.folder / layout.STATELOG, remove_secrets))
        error = error or transcript.failure
    except InputError as problem:
        transcript, error = None, error or str(problem)
    error = error and without_secrets(error, secrets)
    status: Literal["ok", "failed"] = "ok" if error is None else "failed"
    trial = Trial(status, transcript, error, number=spec.number).summed_up(spec.input)
    if talk.outage:  # It stays unfinished, with its logs, so that it is run again.
        outage = Outage(one_line(first_line(error), 300), talk.outage.status, trial.cost_usd)
        return msgspec.structs.replace(
            trial, status="missing", failure=None, error=outage.error, outages=(outage,)
        )
    finish_trial(input_folder, spec.number, transcript.record if transcript else None, error)
    return trial


def _require_room(complaint: str | None, *folders: Path) -> None:
    """Leave a trial unfinished if a full disk may have shaped it, whatever the agent said."""
    import resource

    free, folder = min((shutil.disk_usage(folder).free, folder) for folder in folders)
    is_limited = resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY
    is_tight = is_limited or free < 1024 * MEGABYTE
    if free < 16 * 1024 or (complaint and is_tight and _NO_ROOM.search(complaint)):
        raise UnfinishedError(f"{folder}: the disk is full, or a file is over its limit.")
