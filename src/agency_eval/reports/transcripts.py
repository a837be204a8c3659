"""Finding the transcripts behind a result, which doesn't hold them, and laying them out."""

import contextlib
import json
import os
from collections.abc import Mapping

from msgspec import UNSET

from agency_eval.analysis import wording
from agency_eval.analysis.measurements import Measurement, Missing
from agency_eval.checks.resources import RESOURCES
from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.media import ByMark, with_marks
from agency_eval.judges.assignments import assignment_of
from agency_eval.judges.log import (
    CallEntry,
    ContextEntry,
    FileEntry,
    LogEntry,
    NoteEntry,
    RetrievalEntry,
    TurnEntry,
)
from agency_eval.judges.prompts import Assignment
from agency_eval.records.media import changed_media
from agency_eval.records.record import FileChange
from agency_eval.records.steps import LlmCall, Retrieval, Step, ToolCall, Turn
from agency_eval.records.transcript import Transcript, read_transcript
from agency_eval.reports.entries import SideView, StepView
from agency_eval.reports.summary import measure_label
from agency_eval.results.loading import find_source
from agency_eval.results.verdicts import Side
from agency_eval.runs.reading import Run
from agency_eval.runs.trial import Trial
from agency_eval.suites.inputs import Input

_GONE = "Its transcript is not shown, as its run is gone or has changed."
_RETRIEVAL = "Retrieval"
_CALL_PROBLEMS = {"unfinished": "It never finished.", "requested": "No result was recorded."}


class Source:
    """The run or the record that one side of a result was made from, if it can still be found."""

    def __init__(self, path: str | None, near: str) -> None:
        self._near, self._run, self._file = near, None, None
        if (found := path and find_source(path, near)) and os.path.isdir(found):
            with contextlib.suppress(InputError):
                self._run = Run(found)
        elif found:
            self._file = found

    def input(self, input_id: str) -> Input | None:
        stored = self._run and self._run.inputs.get(input_id)
        return stored.input if stored else None

    def media(self, input_id: str) -> ByMark:
        """Return the files of an input's task and expected answer."""
        return assignment_in(self.input(input_id), None).load_media()

    def trial(self, input_id: str, number: int, stored: Side | None = None) -> Trial:
        """Read a trial. It is missing if it is no longer the one that gave the `stored` side."""
        trial = Trial("missing")
        # A verdict of Agency's names each record, and not the runs.
        path = self._file or (stored and stored.path and find_source(stored.path, self._near))
        if self._run:
            trial = self._run.trial(input_id, number)
        elif path and os.path.isfile(path):
            with contextlib.suppress(InputError):
                trial = Trial("ok", read_transcript(path))
        if stored and trial.transcript and not _has_response(trial.transcript, stored.response):
            return Trial("missing")
        return trial


def _has_response(transcript: Transcript, response: str | None) -> bool:
    return response == transcript.response or response == transcript.marked_response({})[0]


def assignment_in(item: Input | None, recorded_task: str | None) -> Assignment:
    """Gather the task, goal and expected answer of an input whose result doesn't hold them."""
    if item is None:
        return Assignment("", recorded_task)
    return assignment_of(item, item.goal or "", recorded_task)


def side_of(trial: Trial) -> Side:
    """Say how a trial ended, for a result that doesn't."""
    side = Side(status=trial.status, error_message=trial.error or UNSET)
    if trial.transcript:
        side.response, side.truncated = trial.transcript.marked_response({})
    return side


def side_view(
    side: Side, transcript: Transcript | None, values: Mapping[str, Measurement] | None = None
) -> SideView:
    """Lay out one trial from what its result stored, its transcript and its measurements."""
    if values is None:
        values = _resources_used(transcript) if transcript else {}
    view = SideView(side.response, side.error_message or None, checks=side.checks or [])
    view.amounts = _amounts(values)
    if side.truncated:
        view.notes.append("The record holds only the start of this response.")
    if transcript:
        view.steps = _step_views(transcript)
        view.files = transcript.changes
        transcript.marked_response(view.media)
        with_marks(transcript.task or "", view.media)
        for file in view.files:
            if media := changed_media(file, transcript.workdir):
                view.file_marks[file.path], view.media[media.mark], file.diff = (
                    media.mark,
                    media,
                    None,
                )
    elif side.status == "missing":
        view.error = f"No trial to show: {view.error or 'its run is gone'}."
    elif side.status == "ok":
        view.notes.append(_GONE)
    return view


def _resources_used(transcript: Transcript) -> dict[str, Measurement]:
    amounts = ((name, resource.read(transcript)) for name, resource in RESOURCES.items())
    return {name: amount for name, amount in amounts if amount is not None}


def _amounts(values: Mapping[str, Measurement]) -> dict[str, str]:
    """Format each known value, leaving out a cost or a count of tokens that is zero."""
    return {
        measure_label(name): wording.amount(name, value)
        for name, value in values.items()
        if not isinstance(value, Missing) and (value or name not in ("costUsd", "tokens"))
    }


def logged_side_view(response: str | None, entries: list[LogEntry], log: str | None) -> SideView:
    """Lay out a trial of which only the judge's log is left, as in a calibration.

    A log that has no entries is shown as the plain text that it is.
    """
    steps: list[StepView] = []
    view = SideView(response, steps=steps, log=None if entries else log)
    for entry in entries:
        repeats = f" ({entry.times:,} times in a row)" if entry.times > 1 else ""
        match entry:
            case TurnEntry():
                steps.append(StepView("turn", entry.role, entry.text + repeats))
            case CallEntry():
                steps.append(_logged_call_view(entry, entry.name + repeats))
            case RetrievalEntry():
                documents = f"[{','.join(entry.documents)}]"
                steps.append(StepView("call", _RETRIEVAL + repeats, entry.query, documents))
            case ContextEntry():
                steps.append(StepView("turn", "Given to the model", entry.text))
            case FileEntry():
                view.files.append(FileChange(entry.path, entry.change, entry.diff))
                view.file_marks |= {entry.path: entry.mark} if entry.mark else {}
            case NoteEntry():
                view.notes.append(entry.text)
    return view


def _logged_call_view(call: CallEntry, name: str) -> StepView:
    if call.state == "succeeded":
        return StepView("call", name, call.arguments, call.result)
    problem = _CALL_PROBLEMS.get(call.state) or f"Failed: {call.result}"
    return StepView("call", name, call.arguments, problem=problem)


def _step_views(transcript: Transcript) -> list[StepView]:
    """Lay out the steps, but for the turns that are shown as the task and the final response."""
    steps = [step for step in transcript.steps if not (isinstance(step, Turn) and step.given)]
    shown_elsewhere = _task_and_response_turns(transcript, steps)
    end = transcript.duration_ms
    return [_step_view(step, end) for step in steps if all(step is not t for t in shown_elsewhere)]


def _task_and_response_turns(transcript: Transcript, steps: list[Step]) -> list[Turn]:
    """Find the turn that is the response, and the task's too unless it is a conversation."""
    turns = [step for step in steps if isinstance(step, Turn)]
    found = []
    if turns and turns[-1].content == transcript.response:
        found.append(turns[-1])
    if 0 < len(turns) <= 2 and turns[0].content == transcript.task:
        found.append(turns[0])
    return found


def _step_view(step: Step, trace_end: float | None) -> StepView:
    if isinstance(step, Turn):
        return StepView("turn", step.role, step.content)
    if isinstance(step, LlmCall):
        tokens = f"{step.tokens_in or '?'} tokens in, {step.tokens_out or '?'} out"
        view = StepView("model", step.model or "model", tokens)
    elif isinstance(step, Retrieval):
        view = StepView("call", _RETRIEVAL, step.query, json_text.encode(step.documents).decode())
    else:
        view = _call_view(step)
    if trace_end is not None:
        is_running = isinstance(step, ToolCall) and step.state == "unfinished"
        end = max(step.end_ms, trace_end) if is_running else step.end_ms
        view.start_ms, view.took_ms = round(step.start_ms), round(end - step.start_ms)
    return view


def _call_view(call: ToolCall) -> StepView:
    arguments = call.args_preview or ""
    if call.args is not UNSET:  # Sorted, since another order of the keys is no change.
        arguments = json.dumps(call.args, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    if call.state == "succeeded":
        result = json_text.structure_in(call.result)
        text = result if isinstance(result, str) else json_text.encode(result).decode()
        return StepView("call", call.name, arguments, text)
    problem = _CALL_PROBLEMS.get(call.state) or f"Failed: {call.error}"
    return StepView("call", call.name, arguments, problem=problem)
