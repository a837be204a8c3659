"""One input of a suite, its id and its folder's name."""

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta

from agency_eval.checks.applying import are_only_on_actions
from agency_eval.checks.check import Check, Metric
from agency_eval.core import json_text
from agency_eval.core.digests import json_digest
from agency_eval.suites.attachments import Attachment

_PORTABLE = re.compile(
    r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))(?!\.)[\w.-]{1,100}(?<!\.)", re.I | re.A
)


class UserRole(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A user for a model to play."""

    instructions: Annotated[str, Meta(min_length=1, description="Who they are and what they want.")]
    max_turns: Annotated[int, Meta(ge=1, le=1000, description="The most that they say.")] = 10


class ShellStep(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """A shell command to run in the trial's world, before the agent or after the checks."""

    run: Annotated[str, Meta(min_length=1)]
    timeout_sec: Annotated[float, Meta(gt=0, le=1e7)] = 300


class Input(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    """One task of a suite, as it is loaded and as a run's `input.json` stores it."""

    id: str
    task: Any = None
    goal: str | None = None
    expected: Any = UNSET
    attachments: list[Attachment] = []
    files: Any = None
    files_digest: str | None = None
    timeout_sec: Annotated[float, Meta(gt=0)] | None = None
    metadata: dict[str, Any] | None = None
    checks: list[Check] = []
    metrics: list[Metric] = []
    tags: list[str] = []
    turns: list[str] = []
    user: UserRole | None = None
    params: dict[str, Any] = {}
    setup: list[ShellStep] = []
    """The suite's step, and then its own."""
    teardown: list[ShellStep] = []
    is_open_ended: bool = False
    """Set for an imported chat with an id, whose user may say something else in each trial."""

    @property
    def is_conversation(self) -> bool:
        return isinstance(self.task, list) or bool(self.turns or self.user)

    @property
    def script(self) -> Any:
        """All that the input settles of what the agent is told: its task, turns and user."""
        if self.is_open_ended:
            return None
        script = script_of(self.task, self.turns, self.user)
        attached = [each.digest for each in self.attachments if each.place == "task"]
        return [script, attached] if attached else script

    @property
    def conditions(self) -> list[Any]:
        """What else shapes a trial, though the agent is not told it: its parameters and set-up."""
        return [self.params, [step.run for step in self.setup]] if self.params or self.setup else []

    def without_paths(self) -> "Input":
        """Return it without where its files are, which may change while what they hold does not."""
        attachments = [msgspec.structs.replace(each, path="") for each in self.attachments]
        return msgspec.structs.replace(self, files=None, attachments=attachments)

    @property
    def needs_response(self) -> bool:
        """Whether a trial must answer, as it must unless the input has only checks on actions."""
        return bool(self.goal) or not are_only_on_actions(self.checks)


def script_of(task: Any, turns: list[str], user: UserRole | None = None) -> Any:
    """Join what the agent is told, so that it doesn't matter whether a script has a `task`."""
    if not (turns or user):
        return task
    return [[task, *turns] if task is not None else turns, msgspec.to_builtins(user)]


def as_meant(task: Any) -> Any:
    """Remove what depends only on how a task's text was saved, as by YAML's `|` or on a Mac."""
    if not isinstance(task, str):
        return task
    return unicodedata.normalize("NFC", task.replace("\r\n", "\n")).strip()


def current_id(item: Input) -> str:
    """Return the id that an input would be given today. Release 0.1 made it from the exact text."""
    if not isinstance(item.task, str) or (meant := as_meant(item.task)) == item.task:
        return item.id
    old, new = (_slug(text, digest(text, item.files_digest)) for text in (item.task, meant))
    return new + item.id.removeprefix(old) if item.id.startswith(old) else item.id


def same_task(one: Input, other: Input) -> bool:
    """Say whether two inputs have the same task and files, as far as can be told.

    An import may lack the task or its conditions, and Agency stores no digest of files.
    """
    first, second = one.script, other.script
    if first is None or second is None:
        return True
    if first != second and as_meant(first) != as_meant(second):
        return False
    if one.conditions and other.conditions and one.conditions != other.conditions:
        return False
    if one.files_digest and other.files_digest:
        return one.files_digest == other.files_digest
    return bool(one.files) == bool(other.files)


def parse_tags(*values: object) -> list[str]:
    """Gather distinct tags from lists, and from cells that hold JSON or several with commas."""
    tags: list[str] = []
    for value in values:
        if isinstance(value, str):
            with contextlib.suppress(ValueError):
                value = json_text.decode_as(value, list[Any])
        if isinstance(value, str):
            tags += re.split("[,;]", value)
        elif value is not None:
            tags += map(json_text.as_text, value if isinstance(value, list) else [value])
    return list(dict.fromkeys(filter(None, map(str.strip, tags))))


def digest(*values: Any) -> str:
    """Hash JSON values, so that the order of their keys doesn't matter."""
    return json_digest(_sorted(values)).hex()


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list | tuple) else value


class DerivedIds:
    """Ids made from the task and its files, so that two runs pair up even after a goal changes."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def next(self, task: Any, files_digest: str | None = None) -> str:
        task = as_meant(task)
        stem = _slug(_opening_words(task), digest(task, files_digest))
        self._seen[stem] += 1
        return stem if self._seen[stem] == 1 else f"{stem}-{self._seen[stem]}"


def is_portable(name: str) -> bool:
    return _PORTABLE.fullmatch(name) is not None


class FolderNames:
    """A folder for each id that is safe, and distinct even where letter case is ignored."""

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self.by_id: dict[str, str] = {}
        self._taken: set[str] = set()
        for input_id in ids:
            self.add(input_id)

    def add(self, input_id: str) -> str:
        name = input_id
        while not is_portable(name) or name.casefold() in self._taken:
            name = _slug(input_id, digest(name))
        self._taken.add(name.casefold())
        self.by_id[input_id] = name
        return name


def _slug(text: str, hashed: str) -> str:
    words = "-".join(re.findall("[a-z0-9]+", text[:200].lower()))[:32].rstrip("-")
    return f"{words or 'input'}-{hashed[:10]}"


def _opening_words(task: Any) -> str:
    """Return a task's text, or the first that the user says in a conversation."""
    if isinstance(task, list):
        return next(filter(None, map(_opening_words, task)), "")
    if isinstance(task, dict) and task.get("role") == "user":
        return _opening_words(task.get("content"))
    return task if isinstance(task, str) else ""
