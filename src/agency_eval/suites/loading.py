"""The one loader for suites, whatever form they come in."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta

from agency_eval.checks.check import Check, Metric
from agency_eval.checks.loading import parse_checks, parse_metrics
from agency_eval.core.documents import convert
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside
from agency_eval.core.folders import folder_digest, holds_runs
from agency_eval.core.limits import MAX_SUITE_INPUTS
from agency_eval.suites.attachments import AttachmentFinder
from agency_eval.suites.forms import Entry, read_entries
from agency_eval.suites.inputs import DerivedIds, Input, ShellStep, UserRole
from agency_eval.suites.replaying import inputs_of_run
from agency_eval.suites.rows import STEPS, RowReader

_GIT_SOURCE = re.compile(r"\w+://|git@|github:|.*\.git(//|\?|#|$)")
_Task = str | dict[str, Any] | list[dict[str, Any]] | None
_ROLES = ("system", "developer", "user", "assistant", "tool")


class SuiteInput(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """One task for the agent."""

    id: Annotated[str | int | None, Meta(description="Made from the task if left out.")] = None
    task: Annotated[_Task, Meta(description="What the agent is given, or a chat's messages.")] = (
        None
    )
    input: Annotated[_Task, Meta(description="Another name for task.")] = None
    turns: Annotated[list[str] | None, Meta(description="What the user says, in order.")] = None
    user: UserRole | None = None
    goal: Annotated[str | None, Meta(description="What a good response does.")] = None
    expected: Annotated[Any, Meta(description="A reference answer.")] = UNSET
    attachments: Annotated[
        list[str] | str | None, Meta(description="Images and PDFs that go with the task.")
    ] = None
    files: Annotated[str | None, Meta(description="A folder to copy into the workdir.")] = None
    timeout_sec: Annotated[float, Meta(gt=0, le=1e7)] | None = None
    metadata: dict[str, Any] | None = None
    checks: list[Check] | None = None
    params: Annotated[
        dict[str, Any] | None, Meta(description="Reach the agent as --param does.")
    ] = None
    setup: ShellStep | None = None
    teardown: ShellStep | None = None
    tags: Annotated[list[str] | str | None, Meta(description="Groups to find results for.")] = None
    category: Annotated[str | int | None, Meta(description="One more tag.")] = None


class Suite(msgspec.Struct, forbid_unknown_fields=True):
    """A suite for agency-eval. `goal` is the default for its inputs. The rest applies to all."""

    inputs: list[SuiteInput]
    goal: str | None = None
    checks: list[Check] = []
    metrics: list[Metric] = []
    setup: ShellStep | None = None
    teardown: ShellStep | None = None
    schema: str | None = msgspec.field(default=None, name="$schema")


def suite_schema() -> dict[str, Any]:
    """Return the JSON Schema of a suite."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Suite)}


def load_suite(
    source: StrPath,
    columns: Mapping[str, str] | None = None,
    *,
    goal: str | None = None,
    lenient: bool = False,
) -> list[Input]:
    """Read and validate the inputs of a suite file, a folder or a run.

    Args:
        source: The suite.
        columns: The field that the user named for each role.
        goal: For the inputs that have none.
        lenient: Whether `columns` may be meant for another file.
    """
    if holds_runs(Path(source)):
        replayed = inputs_of_run(Path(source))
        return [msgspec.structs.replace(item, goal=item.goal or goal) for item in replayed]
    reader = RowReader(columns or {}, lenient=lenient)
    if _GIT_SOURCE.match(str(source)) and not os.path.exists(source):
        raise InputError(f"{source}: git sources are not supported. Clone it and name the folder.")
    settings, entries = read_entries(Path(source), reader.headers)
    shared_checks = parse_checks(settings.pop("checks", []), str(source), _folder(source))
    for name in STEPS:
        if isinstance(settings.get(name), str):
            raise InputError(
                f"{source}: `{name}` is bare text, which is never run. Write {{run: COMMAND}}."
            )
    shared = convert(settings | {"inputs": []}, Suite, str(source))
    metrics = parse_metrics(shared.metrics, str(source), _folder(source))
    inputs: list[Input] = []
    for loaded in _load_inputs(source, entries, reader):
        loaded.goal = loaded.goal or shared.goal or goal
        loaded.checks = shared_checks + loaded.checks
        loaded.metrics = metrics
        loaded.setup = _steps(shared.setup) + loaded.setup
        loaded.teardown += _steps(shared.teardown)
        if _has_only_an_expected_answer(loaded):
            loaded.goal = reader.default_goal(source)
        inputs.append(loaded)
    if not inputs:
        raise InputError(f"{source}: the suite has no inputs. Add one with a task and a goal.")
    return inputs


def _load_inputs(source: StrPath, entries: Iterable[Entry], reader: RowReader) -> Iterator[Input]:
    """Yield each entry's input, and refuse a repeated id or too many of them."""
    ids = DerivedIds()
    digests: dict[Path, str] = {}
    places: dict[str, str] = {}
    finder = AttachmentFinder()
    for entry in entries:
        if len(places) == MAX_SUITE_INPUTS:
            raise InputError(f"{source}: more than {MAX_SUITE_INPUTS:,} inputs. Split the suite.")
        loaded = _load_input(entry, reader, ids, digests, finder)
        if loaded.id in places:
            raise InputError(
                f"{entry.place}: the id {loaded.id!r} is repeated, first at {places[loaded.id]}. "
                "Give each input its own."
            )
        places[loaded.id] = entry.place
        yield loaded


def _has_only_an_expected_answer(item: Input) -> bool:
    is_measured = item.goal or item.checks or item.metrics
    return not is_measured and item.expected not in (UNSET, None, "")


def _steps(step: ShellStep | None) -> list[ShellStep]:
    return [step] if step else []


def _folder(source: StrPath) -> Path:
    return Path(source) if os.path.isdir(source) else Path(source).parent


def _load_input(
    entry: Entry,
    reader: RowReader,
    ids: DerivedIds,
    digests: dict[Path, str],
    finder: AttachmentFinder,
) -> Input:
    place, fields = entry.place, entry.fields
    if not isinstance(fields, dict):
        raise InputError(f"{place}: an input must be an object with a `task` and a `goal`.")
    fields = reader.own_keys(place, fields, entry.folder, is_cells=entry.is_cells)
    written = convert(fields | {"checks": None}, SuiteInput, place)
    task = None if _is_blank(written.task) else written.task
    _check_conversation(task, written, place)
    files = _files_folder(written.files, entry) if written.files else None
    loaded = Input(
        id="" if written.id is None else str(written.id).strip(),
        task=task,
        turns=written.turns or [],
        user=written.user,
        goal=None if _is_blank(written.goal) else written.goal,
        expected=written.expected,
        files=str(files) if files else None,
        files_digest=_files_digest(files, entry, digests) if files else None,
        timeout_sec=written.timeout_sec,
        metadata=written.metadata,
        checks=parse_checks(fields.get("checks") or [], place, entry.folder),
        tags=fields["tags"],
        params=written.params or {},
        setup=_steps(written.setup),
        teardown=_steps(written.teardown),
    )
    names = [written.attachments] if isinstance(written.attachments, str) else written.attachments
    loaded.attachments = finder.named(filter(None, names or ()), entry.folder, place)
    loaded.attachments += finder.in_messages(task, entry.folder, place)
    if files and loaded.files_digest:
        loaded.attachments += finder.among_files(files, f"{loaded.script} {loaded.goal}", place)
    loaded.id = loaded.id or ids.next(loaded.script, loaded.files_digest)
    return loaded


def _is_blank(value: object) -> bool:
    return value == [] or (isinstance(value, str) and not value.strip())


def _files_digest(files: Path, entry: Entry, digests: dict[Path, str]) -> str | None:
    """Digest an input's files, once for each folder."""
    # A folder that holds the suite is the project, which has a copy of its own and changes freely.
    if files not in digests and not is_inside(entry.folder, files):
        digests[files] = folder_digest(files)
    return digests.get(files)


def _check_conversation(task: _Task, written: SuiteInput, place: str) -> None:
    has_more_to_say = bool(written.turns or written.user)
    if task is None and not has_more_to_say:
        raise InputError(f"{place}: has no `task`. Add what the agent is to be given.")
    if not all(turn.strip() for turn in written.turns or ()):
        raise InputError(f"{place}: one of its `turns` is empty. Fill it in, or remove it.")
    if isinstance(task, list):
        _check_messages(task, place, has_more_to_say=has_more_to_say)


def _check_messages(task: list[dict[str, Any]], place: str, *, has_more_to_say: bool) -> None:
    for number, message in enumerate(task, 1):
        if message.get("role") not in _ROLES or not message.keys() & {"content", "tool_calls"}:
            raise InputError(
                f"{place}: message {number} of `task` needs a `content`, and a `role` of "
                f"{', '.join(_ROLES)}. Write it as {{role: user, content: TEXT}}."
            )
    if not (has_more_to_say or (task[-1]["role"] == "user" and task[-1].get("content"))):
        raise InputError(
            f"{place}: `task` doesn't end with a message from the user, so the agent has nothing "
            "to reply to. Add one, or `turns`."
        )


def _files_folder(files: str, entry: Entry) -> Path:
    if os.path.isdir(entry.folder / files):
        return (entry.folder / files).resolve()
    if _GIT_SOURCE.match(files):
        raise InputError(
            f"{entry.place}: git sources are not supported. Clone it and name the folder."
        )
    raise InputError(
        f"{entry.place}: `files` names no folder: {files}. It is relative to the suite."
    )
