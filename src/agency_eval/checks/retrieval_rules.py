"""Checks on what the agent retrieved."""

from agency_eval.checks.check import MissingData, Subject
from agency_eval.core.messages import listed
from agency_eval.records.steps import Document

_NAMING_METADATA = ("id", "source", "file_name", "file_path", "title", "url")
_NAMES_SHOWN = 8


def retrieved(wanted: str | list[str], subject: Subject) -> str | None:
    retrievals = subject.transcript.retrievals
    if not retrievals:
        raise MissingData("no retrieval is in the trace; record each with statelog.retrieval")
    names = [_names(document) for each in retrievals for document in each.documents]
    known = {name for each in names for name in each}
    missing = [
        name
        for name in ([wanted] if isinstance(wanted, str) else wanted)
        if not any(each == name or each.endswith(f"/{name}") for each in known)
    ]
    if not missing:
        return None
    if names and not known:
        raise MissingData("the retrieved documents have no names; give each an id")
    found = list(dict.fromkeys(each[-1] for each in names if each))
    return f"lacks {listed(missing)}; retrieved {listed(found, _NAMES_SHOWN) or 'nothing'}"


def _names(document: Document) -> list[str]:
    """List what a suite may call a document. The last is the one that a person knows best."""
    names = [document.id, *map(document.metadata.get, _NAMING_METADATA)]
    return [str(name) for name in names if name not in (None, "")]
