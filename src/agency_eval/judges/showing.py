"""What a judge is shown of a transcript. docs/judging.md gives the rules."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator

import msgspec
from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.folders import SCRATCH_PREFIX
from agency_eval.core.json_text import value_text
from agency_eval.core.media import ByMark, marks_in, names_unknown_file, with_marks
from agency_eval.core.messages import notice
from agency_eval.core.secrets import without_anything_like_a_key
from agency_eval.core.settings import Show
from agency_eval.judges.log import (
    CallEntry,
    ContextEntry,
    FileEntry,
    LogEntry,
    NoteEntry,
    RetrievalEntry,
    TurnEntry,
    as_json,
)
from agency_eval.judges.prompts import Showing
from agency_eval.judges.shortening import Fitted, KeptLine, Kind, Line, cut, fitted
from agency_eval.records.media import changed_media, content_digest
from agency_eval.records.record import FileChange
from agency_eval.records.steps import Retrieval, Step, ToolCall, Turn
from agency_eval.records.transcript import Transcript
from agency_eval.records.values import max_value_bytes

TURNS, CALLS, FILES = "earlier turns", "tool calls with their results", "changed files"
RETRIEVED, CONTEXT = "retrieved documents", "what the agent gave its model"
LOGS = "the logs in the file"
_SHARED_CONTEXT = 1000
_FOLDER = r"(?<![\w.-])/[\w./@+~-]{0,300}?"
_PROJECT_COPY = re.compile(rf"{_FOLDER}{SCRATCH_PREFIX}\w+(/[\w-]+){{1,2}}/project")
_ATTACHMENTS = re.compile(rf"{_FOLDER}{SCRATCH_PREFIX}\w+(/[\w-]+){{0,2}}/logs/attachments/\w+/")
_OWN_FOLDER = re.compile(
    rf"{_FOLDER}({SCRATCH_PREFIX}\w+(/[\w-]+){{0,2}}/input/files"
    r"|/inputs/[\w.-]+/(trials/\d+/)?workdir)"
)


class Shown(msgspec.Struct):
    """A handle on what the judge would be shown of one trial, which holds only the response."""

    response: str | None
    extras: tuple[str, ...] = ()
    """What there is to add to the response: TURNS, CALLS, FILES and the like."""
    is_traced: bool = False
    has_tools: bool = False
    """Whether the agent is known to have tools whose calls would be recorded."""
    has_watched_files: bool = False
    is_truncated: bool = False
    load: Callable[[], Transcript | None] | None = None
    """Reads the transcript again, if the judge needs more than `response`."""
    log: str | None = None
    """What a judge was shown of the transcript before, where only that is left of it."""

    def transcript(self) -> Transcript | None:
        return self.load() if self.load else None


def shown_of(
    transcript: Transcript, show: Show, load: Callable[[], Transcript | None] | None = None
) -> Shown:
    """Return a handle on what is shown of a transcript. Without `load`, it keeps the transcript."""
    record = transcript.record
    media: ByMark = {}
    response, is_truncated = transcript.marked_response(media)
    shown = Shown(response, is_truncated=is_truncated)
    if show != "answer":
        has = {
            TURNS: len(transcript.turns) > 2,
            CALLS: transcript.tool_call_count or transcript.tool_calls,
            RETRIEVED: record.retrievals,
            CONTEXT: show == "context" and record.metrics["llmCalls"],
            FILES: record.changed_files,
        }
        shown.extras = tuple(extra for extra, has_it in has.items() if has_it)
        shown.is_traced = transcript.is_traced
        shown.has_tools = CALLS in shown.extras or record.calls_hidden is False
        shown.has_watched_files = record.changed_files is not UNSET
    if shown.extras or shown.is_truncated or media:
        shown.load = load or (lambda: transcript)
    return shown


def shown_with_log(response: str | None, log: str | None) -> Shown:
    """Return a handle on a stored response and log, which are shown again as they are."""
    return Shown(response, (LOGS,), log=log)


def name_what_is_sent(sides: Iterable[Shown]) -> None:
    """Tell the user if more than final responses is to go to the judge."""
    if extras := {extra for side in sides for extra in side.extras}:
        in_order = (TURNS, CALLS, RETRIEVED, CONTEXT, FILES, LOGS)
        _name_extras(", ".join(extra for extra in in_order if extra in extras))


def name_what_may_be_sent(show: Show) -> None:
    """Tell the user what will go to the judge, before there is any trial to look at."""
    if show != "answer":
        context = f"{CONTEXT}, " if show == "context" else ""
        _name_extras(f"any {TURNS}, {CALLS}, {RETRIEVED}, {context}and {FILES}")


def _name_extras(named: str) -> None:
    notice(f"Besides final responses, it is sent: {named}. To send less, use --show answer.")


def look_the_same(a: Shown, b: Shown) -> bool | None:
    """Say whether two trials tie without a call, or None if what may differ was not kept."""
    if (a.extras, a.log) != (b.extras, b.log) or (a.response is None) != (b.response is None):
        return False
    if _without_our_paths(a.response) != _without_our_paths(b.response):
        return False
    if names_unknown_file(a.response) or names_unknown_file(a.log):
        return None
    if not (a.load or b.load):
        return True
    first, second = _fingerprint(a), _fingerprint(b)
    return None if None in (first, second) else first == second


def showings(
    sides: list[Shown], show_budget: int, secrets: frozenset[str], *, names_absence: bool = False
) -> list[Showing]:
    """Write what the judge is shown of one trial or a pair.

    With `names_absence`, it is told that no tool was called even if there is nothing else to add.
    So it is of a lone trial whose agent has tools.
    """
    transcripts = [side.transcript() for side in sides]
    clean = _cleaner(transcripts, secrets)
    media: ByMark = {}
    for transcript in filter(None, transcripts):
        transcript.marked_response(media)
    responses = [text and clean(with_marks(text, media)) for text in _responses(sides, transcripts)]
    extras = _extras(sides, names_absence)
    if not extras:
        return [Showing(response, media=media) for response in responses]
    logs = [with_marks(side.log or "", media) for side in sides]
    if LOGS in extras and sum(map(len, logs)) <= show_budget:
        logs = list(map(clean, logs))
    else:
        fitted_logs = _fitted_logs(sides, transcripts, extras, show_budget, clean, media)
        logs = [kept.text for _, kept in fitted_logs]
    return [
        Showing(response, log, media, _unshown_files(side, transcript))
        for response, log, side, transcript in zip(responses, logs, sides, transcripts, strict=True)
    ]


def entries_shown(
    sides: list[Shown], show_budget: int, secrets: frozenset[str]
) -> list[list[LogEntry]]:
    """List the entries of each side's log that `showings` writes, shortened as they are there.

    A log of which only the text is left has none.
    """
    extras = _extras(sides, names_absence=False)
    if not extras or LOGS in extras:
        return [[] for _ in sides]
    transcripts = [side.transcript() for side in sides]
    clean = _cleaner(transcripts, secrets)
    logs = _fitted_logs(sides, transcripts, extras, show_budget, clean, {})
    return [list(_kept_entries(entries, kept, clean)) for entries, kept in logs]


def _cleaner(transcripts: list[Transcript | None], secrets: frozenset[str]) -> Callable[[str], str]:
    """Make the function that removes keys, our paths and these traces' ids from a text."""
    ids = [transcript.record.trace_id for transcript in transcripts if transcript]
    return lambda text: without_anything_like_a_key(_without_our_paths(text, *ids), secrets)


def _extras(sides: list[Shown], names_absence: bool) -> set[str]:
    """Say what the logs of all sides are to tell of."""
    extras = {extra for side in sides for extra in side.extras}
    is_alone_with_tools = len(sides) == 1 and sides[0].has_tools
    if sides[0].is_traced and (names_absence or is_alone_with_tools):
        extras.add(CALLS)
    return extras


def _fitted_logs(
    sides: list[Shown],
    transcripts: list[Transcript | None],
    extras: set[str],
    show_budget: int,
    clean: Callable[[str], str],
    media: ByMark,
) -> list[tuple[list[LogEntry], Fitted]]:
    """Return each side's whole log, with what the budget keeps of it. Files go to `media`."""
    logs = [list(_entries(*side, extras, media)) for side in zip(sides, transcripts, strict=True)]
    lines = [[entry.line() for entry in log] for log in logs]
    kept_logs = fitted(lines, show_budget, clean)
    for whole, kept in zip(lines, kept_logs, strict=True):
        kept_marks = set(marks_in(kept.text))
        if lost := [mark for mark in marks_in(*_texts(whole)) if mark not in kept_marks]:
            kept.lines.append(KeptLine(f"Within what was cut: {' '.join(lost)}", None))
    return list(zip(logs, kept_logs, strict=True))


def _texts(lines: Iterable[Line]) -> Iterator[str]:
    return (piece if isinstance(piece, str) else piece.text for line in lines for piece in line)


def _unshown_files(shown: Shown, transcript: Transcript | None) -> frozenset[tuple[str, str]]:
    """Return the path and digest of each changed file that has no diff."""
    if not (transcript and FILES in shown.extras):
        return frozenset()
    digests = ((file.path, content_digest(file, transcript.workdir)) for file in transcript.changes)
    return frozenset((path, digest) for path, digest in digests if digest)


def _kept_entries(
    entries: list[LogEntry], kept: Fitted, clean: Callable[[str], str]
) -> Iterator[LogEntry]:
    def shorten(kind: Kind | None, text: str) -> str:
        return clean(cut(text, kept.caps.get(kind) if kind else None, clean))

    for line in kept.lines:
        if line.source is None:
            yield NoteEntry(line.text)
        else:
            entry = entries[line.source].shortened(shorten)
            entry.times = line.times
            yield entry


def _entries(
    shown: Shown, transcript: Transcript | None, extras: set[str], media: ByMark
) -> Iterator[LogEntry]:
    """Yield one side's whole log, and add its files to `media`. `extras` is what any side has."""
    if shown.log is not None:
        yield from map(NoteEntry, with_marks(shown.log, media).split("\n"))
    if transcript and CONTEXT in shown.extras:
        texts = (text for text in transcript.model_context() if text != transcript.task)
        yield from (ContextEntry(with_marks(as_json(text), media)) for text in texts)
    if transcript and shown.extras:
        yield from _step_entries(transcript.steps, TURNS in shown.extras, shown.response, media)
    yield from map(NoteEntry, _absences(shown, extras))
    if transcript and FILES in shown.extras:
        yield from (_file_entry(file, transcript.workdir, media) for file in transcript.changes)


def _file_entry(file: FileChange, workdir: str | None, media: ByMark) -> FileEntry:
    if whole := changed_media(file, workdir):
        media[whole.mark] = whole
        return FileEntry(file.path, file.change, mark=whole.mark)
    return FileEntry(file.path, file.change, file.diff and with_marks(file.diff, media))


def _absences(shown: Shown, extras: set[str]) -> Iterator[str]:
    """Say what one side lacks that the other has."""
    lacking = extras - set(shown.extras)
    if CALLS in lacking:
        yield "No tool was called." if shown.is_traced else "Tool calls were not recorded."
    if RETRIEVED in lacking:
        yield "No retrieval was recorded."
    if FILES in lacking:
        yield "No file was changed." if shown.has_watched_files else "Files were not recorded."
    if extras == {TURNS} and not shown.extras:
        yield "There were no earlier turns."


def _step_entries(
    steps: list[Step], has_turns: bool, response: str | None, media: ByMark
) -> list[LogEntry]:
    """List the calls, retrievals and turns, but for a last turn that is the final response."""
    entries: list[LogEntry] = []
    for step in steps:
        if isinstance(step, ToolCall):
            entries.append(_call_entry(step, media))
        elif isinstance(step, Retrieval):
            documents = [with_marks(as_json(document), media) for document in step.documents]
            entries.append(RetrievalEntry(as_json(step.query), documents))
        elif has_turns and isinstance(step, Turn) and not step.given:
            text = with_marks(step.content, media)
            entries.append(TurnEntry("user" if step.role == "user" else "assistant", text))
    if entries and isinstance(entries[-1], TurnEntry) and entries[-1].text == response:
        entries.pop()
    return entries


def _call_entry(call: ToolCall, media: ByMark) -> CallEntry:
    arguments = call.args_preview if call.args is UNSET else call.args
    entry = CallEntry(call.name, with_marks(as_json(arguments), media), call.state)
    if call.state == "succeeded":
        entry.result = with_marks(as_json(json_text.parsed(call.result)), media)
    elif call.state == "failed":
        entry.result = with_marks(as_json(call.error), media)
    return entry


def _without_our_paths(text: str | None, *trace_ids: str) -> str:
    """Remove what differs between trials only because of where and when we ran them."""
    text = text or ""
    if SCRATCH_PREFIX in text or "/workdir" in text:
        text = _OWN_FOLDER.sub(".", _PROJECT_COPY.sub("", _ATTACHMENTS.sub("", text)))
    for trace_id in trace_ids:
        text = text.replace(trace_id, "[id]") if len(trace_id) >= 12 else text
    return text


def _fingerprint(shown: Shown) -> bytes | None:
    """Digest all that could be shown, or return None if a part of it is lost."""
    transcript = shown.transcript()
    whole = _whole_response(transcript) if shown.is_truncated else shown.response or ""
    if transcript is None or whole is None:
        return None
    lines = (entry.line() for entry in _entries(shown, transcript, set(shown.extras), {}))
    texts = [whole, *_texts(lines), *map(str, sorted(_unshown_files(shown, transcript)))]
    if any(map(names_unknown_file, texts)):
        return None
    joined = _without_our_paths("\n".join(texts), transcript.record.trace_id)
    return hashlib.sha256(joined.encode(errors="backslashreplace")).digest()


def _responses(sides: list[Shown], transcripts: list[Transcript | None]) -> list[str | None]:
    """Return the final responses. Two that were truncated start where they differ."""
    kept = [side.response for side in sides]
    if len(sides) == 1 or not all(side.is_truncated for side in sides):
        return kept
    first, second = map(_whole_response, transcripts)
    if first is None or second is None or first == second:
        return kept
    limit = max_value_bytes()
    shared = os.path.commonprefix([first, second])  # noqa: RUF071
    skipped = len(shared) - _SHARED_CONTEXT
    if skipped < limit // 2:
        return kept
    opening = f"[The first {skipped:,} characters are left out, being the same in both.]…"
    return [_excerpt(opening, text[skipped:], limit) for text in (first, second)]


def _whole_response(transcript: Transcript | None) -> str | None:
    output = transcript.output if transcript else None
    return None if output is None or output.truncated else with_marks(value_text(output.value), {})


def _excerpt(opening: str, text: str, limit: int) -> str:
    ending = f"…[{len(text) - limit:,} more characters are left out.]" if len(text) > limit else ""
    return opening + text[:limit] + ending
