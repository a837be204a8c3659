"""Making a check on what the agent really did, though keys were removed from what was stored."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import msgspec

from agency_eval.checks.check import MissingData, Subject
from agency_eval.checks.kept import KeptResult
from agency_eval.core.key_files import key_files_near, remember_keys_in
from agency_eval.core.key_marks import KeyRestorer, holds_a_mark
from agency_eval.core.key_signs import is_long_enough
from agency_eval.core.secrets import removable_secrets, secrets_within, settings_in
from agency_eval.records.transcript import Transcript

Rule = Callable[[Any, Subject], str | None]
_WITHHELD = "what it found is not shown, as that may hold a key"


def apply_with_keys(rule: Rule, value: Any, subject: Subject) -> str | None:
    """Apply a rule with every key that is known here put back. Its message shows none of them."""
    restore = key_restorer(value, subject)
    wanted = restore(value)
    require_no_mark(wanted, "the check")
    if (problem := rule(wanted, _with_keys(subject, restore))) and restore.has_restored:
        with contextlib.suppress(MissingData):
            return rule(value, subject) or _WITHHELD
        return _WITHHELD
    return problem


def call_with_keys(call: Callable[[Subject], KeptResult], subject: Subject) -> KeptResult:
    """Call the user's own function likewise. It may read anything that the agent said or sent."""
    restore = key_restorer(None, subject)
    restored = _with_keys(subject, restore)
    if lacks_a_key(restored.transcript):
        return KeptResult(missing=_not_known("the trial"))
    result = call(restored)
    if restore.has_restored:
        result.problem = result.problem and _WITHHELD
        result.missing = result.missing and f"the function gave no result; {_WITHHELD}"
    return result


def lacks_a_key(transcript: Transcript) -> bool:
    """Say whether a key was removed from what the agent said, or gave to a tool."""
    return holds_a_mark([transcript.output, transcript.turns]) or any(
        holds_a_mark(call.args) for call in transcript.reported_calls
    )


def require_no_mark(value: Any, place: str) -> None:
    """Raise MissingData if a key is still missing from a value that a result would rest on."""
    if holds_a_mark(value):
        raise MissingData(_not_known(place))


def _not_known(place: str) -> str:
    return f"a key was removed from {place}, and is not known here; put it in a variable or in .env"


def _with_keys(subject: Subject, restore: KeyRestorer) -> Subject:
    item = subject.input
    if holds_a_mark(item.expected):
        item = msgspec.structs.replace(item, expected=restore(item.expected))
    transcript = subject.transcript.changed_by(restore)
    return msgspec.structs.replace(subject, transcript=transcript, input=item)


def key_restorer(value: Any, subject: Subject) -> KeyRestorer:
    """Make what puts keys back for the check that has this value."""

    def find_keys() -> set[str]:
        remember_keys_in(key_files_near(os.curdir))
        # What the suite itself says may be the very text that was removed.
        written = msgspec.to_builtins([value, subject.input.task, subject.input.expected or None])
        texts = {text for _, text in settings_in(written) if is_long_enough(text)}
        return removable_secrets() | secrets_within(written) | texts

    return KeyRestorer(find_keys)
