"""One result from a trajectory in Harbor's Agent Trajectory Interchange Format (ATIF)."""

import contextlib
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.core import prices
from agency_eval.core.documents import read_document
from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside
from agency_eval.core.messages import warn
from agency_eval.imports.from_chat import from_chat
from agency_eval.imports.imported import EventParts, Imported
from agency_eval.records import fields
from agency_eval.wire.messages import has_failed

_ROLES = {"user": "user", "agent": "assistant"}
_ENDING_TOOLS = ("finish", "mark_task_complete", "final_answer", "attempt_completion", "submit")
"""An agent that calls one of these is done, and gets no result."""
_ANSWER_ARGUMENTS = ("message", "answer", "result")
_Content = str | list[dict[str, Any]] | None


class _SubagentRef(msgspec.Struct):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class _Result(msgspec.Struct):
    source_call_id: str | None = None
    content: _Content = None
    subagent_trajectory_ref: list[_SubagentRef] | None = None
    extra: Any = None


class _Observation(msgspec.Struct):
    results: list[_Result] = []


class _Call(msgspec.Struct):
    function_name: str
    tool_call_id: str | None = None
    arguments: Any = None


class _Metrics(msgspec.Struct):
    prompt_tokens: int | None = None
    """With the cached ones."""
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None


class _Totals(msgspec.Struct):
    total_prompt_tokens: int | None = None
    total_completion_tokens: int | None = None
    total_cost_usd: float | None = None


class _Step(msgspec.Struct):
    source: str
    message: _Content = None
    timestamp: str | None = None
    model_name: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None

    @property
    def results(self) -> list[_Result]:
        return self.observation.results if self.observation else []


class _Agent(msgspec.Struct):
    model_name: str | None = None
    tool_definitions: list[Any] | None = None


class _Trajectory(msgspec.Struct):
    steps: list[_Step]
    agent: _Agent = msgspec.field(default_factory=_Agent)
    session_id: str | None = None
    trajectory_id: str | None = None
    final_metrics: _Totals | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None


def is_atif(document: Any) -> bool:
    return str(fields.member(document, "schema_version")).startswith("ATIF-")


def files_named_by(path: Path, document: Any) -> list[Path]:
    """List the files that hold the rest of a trajectory, and so are no trials of their own."""
    trajectory = _parsed(str(path), document)
    names = [trajectory.continued_trajectory_ref]
    names += [ref.trajectory_path for ref in _subagent_refs(trajectory)]
    return [path.parent / name for name in names if name]


def from_atif(place: str, document: Any, folder: Path) -> Imported:
    """Read a trajectory, with its continuations and subagents, whose files are in `folder`."""
    parts = _Parts(place, folder)
    trajectory = parts.whole(_parsed(place, document))
    copied = [step for step in trajectory.steps if step.is_copied_context]
    own = [step for step in trajectory.steps if not step.is_copied_context]
    asked_at = next((n + 1 for n, step in enumerate(own) if step.source == "user"), 0)
    given = len(_messages(copied + own[:asked_at])) if copied else 0
    imported = from_chat(place, _messages(copied + own), _about(trajectory), given)
    if (answer := _answer_by_tool(place, own)) is not UNSET:
        imported.output = answer
    if imported.task is None:
        imported.id = trajectory.trajectory_id or trajectory.session_id
    for number, subagent in enumerate(parts.subagents(trajectory), 1):
        imported.events += _subagent_events(place, subagent, f"subagent-{number}")
    if parts.lacks_a_subagent:
        warn(f"{place}: a subagent's trajectory is not there, so no check on calls can pass.")
        imported.shows_calls = False
    _add_usage(imported, trajectory, own)
    if own:
        imported.duration_ms = milliseconds_between(own[0].timestamp, own[-1].timestamp)
    return imported


def milliseconds_between(start: Any, end: Any) -> float | None:
    """Return the time between two ISO timestamps, or None if they don't show any."""
    with contextlib.suppress(TypeError, ValueError):
        seconds = (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
        return 1000 * seconds if seconds > 0 else None
    return None


def _parsed(place: str, document: Any) -> _Trajectory:
    try:
        return msgspec.convert(document, _Trajectory, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: not an ATIF trajectory: {error}. Export it again.") from None


class _Parts:
    """Finds the other trajectories that belong to one trial. Each is read once."""

    def __init__(self, place: str, folder: Path) -> None:
        self._place, self._folder = place, folder
        self._read: set[Path] = set()
        self.lacks_a_subagent = False

    def whole(self, first: _Trajectory) -> _Trajectory:
        """Join a trajectory's continuations to it. The last one's totals are for them all."""
        while name := first.continued_trajectory_ref:
            if (rest := self._in_file(name)) is None:
                raise InputError(
                    f"{self._place}: continues in {name!r}, which is not beside it. Copy it there."
                )
            first.steps += [step for step in rest.steps if not step.is_copied_context]
            embedded = [*(first.subagent_trajectories or ()), *(rest.subagent_trajectories or ())]
            first.subagent_trajectories = embedded
            first.final_metrics = rest.final_metrics
            first.continued_trajectory_ref = rest.continued_trajectory_ref
        return first

    def subagents(self, root: _Trajectory) -> Iterator[_Trajectory]:
        """Yield the trajectory of each subagent, at any depth."""
        waiting = [root]
        while waiting:
            parent = waiting.pop()
            children = list(parent.subagent_trajectories or ())
            embedded = {child.trajectory_id for child in children} - {None}
            for ref in _subagent_refs(parent):
                name = ref.trajectory_path
                if ref.trajectory_id in embedded or (name and self._folder / name in self._read):
                    continue
                if name and (child := self._in_file(name)):
                    children.append(child)
                else:
                    self.lacks_a_subagent = True
            yield from map(self.whole, children)
            waiting += children

    def _in_file(self, name: str) -> _Trajectory | None:
        path = self._folder / name
        if path in self._read or not (os.path.isfile(path) and is_inside(path, self._folder)):
            return None
        self._read.add(path)
        return _parsed(str(path), read_document(path))


def _subagent_refs(trajectory: _Trajectory) -> Iterator[_SubagentRef]:
    for step in trajectory.steps:
        for result in step.results:
            yield from result.subagent_trajectory_ref or ()


def _about(trajectory: _Trajectory) -> dict[str, Any]:
    return {"model": trajectory.agent.model_name, "tools": trajectory.agent.tool_definitions}


def _messages(steps: list[_Step]) -> list[dict[str, Any]]:
    """Write steps as chat messages."""
    messages: list[dict[str, Any]] = []
    for step in steps:
        calls = [
            {"id": call.tool_call_id, "name": call.function_name, "arguments": call.arguments}
            for call in step.tool_calls or ()
        ]
        role = _ROLES.get(step.source, "system")
        messages.append({"role": role, "content": step.message, "tool_calls": calls})
        messages += _result_messages(step)
    return messages


def _result_messages(step: _Step) -> Iterator[dict[str, Any]]:
    """Yield the result of each call. Commands that ran as a batch share one that names no call."""
    by_id = {result.source_call_id: result for result in step.results}
    for call in step.tool_calls or ():
        result = by_id.get(call.tool_call_id) or by_id.get(None)
        if result is None and call.function_name in _ENDING_TOOLS:
            result = _Result()
        if result is not None:
            yield {
                "role": "tool",
                "tool_call_id": call.tool_call_id,
                "name": call.function_name,
                "content": result.content,
                "is_error": has_failed(result.extra),
            }


def _answer_by_tool(place: str, steps: list[_Step]) -> Any:
    """Return the answer of an agent that ends by calling a tool: its argument, or else its text."""
    last = next((step for step in reversed(steps) if step.source == "agent"), _Step("agent"))
    for call in last.tool_calls or ():
        if call.function_name in _ENDING_TOOLS:
            answers = (fields.member(call.arguments, name) for name in _ANSWER_ARGUMENTS)
            said = from_chat(place, [{"role": "assistant", "content": last.message}], {}).output
            return next(filter(None, answers), said)
    return UNSET


def _subagent_events(place: str, subagent: _Trajectory, thread: str) -> list[EventParts]:
    """Make the events of a subagent's calls, apart from the conversation that the user sees."""
    own = [step for step in subagent.steps if not step.is_copied_context]
    return [
        (f"{thread}-{span_id}", None, data | {"threadId": thread})
        for span_id, _, data in from_chat(place, _messages(own), _about(subagent)).events
        if data["type"] != "turn"
    ]


def _add_usage(imported: Imported, trajectory: _Trajectory, steps: list[_Step]) -> None:
    """Add the trajectory's totals, or else the sums of its steps."""
    totals = trajectory.final_metrics or _Totals()
    metered = [(step, step.metrics) for step in steps if step.metrics]
    counts = [totals.total_prompt_tokens, totals.total_completion_tokens]
    if not any(counts):
        counts = [n for _, used in metered for n in (used.prompt_tokens, used.completion_tokens)]
    imported.tokens = sum(filter(None, counts)) or None
    costs = [_cost(step.model_name or trajectory.agent.model_name, used) for step, used in metered]
    imported.cost_usd = totals.total_cost_usd
    if totals.total_cost_usd is None and costs and None not in costs:
        imported.cost_usd = sum(filter(None, costs))


def _cost(model: str | None, used: _Metrics) -> float | None:
    if used.cost_usd is not None or model is None or used.prompt_tokens is None:
        return used.cost_usd
    provider, _, name = model.partition("/") if "/" in model else (None, "", model)
    return prices.cost_usd(
        name,
        provider,
        input_tokens=used.prompt_tokens,
        output_tokens=used.completion_tokens or 0,
        cache_read_tokens=used.cached_tokens or 0,
    )
