"""Recording a search for documents, as an agent makes before it answers from them."""

from collections.abc import Iterable, Mapping
from typing import Any

from agency_eval.traces.events import RETRIEVAL
from agency_eval.traces.scope import current
from agency_eval.traces.values import capture


def retrieval(query: str, documents: Iterable[Any]) -> None:
    """Record the documents that were found for a query.

    Each is a text, a mapping with any of `id`, `content`, `score` and `metadata`, or a document of
    LangChain's or LlamaIndex's.

    Example:
        statelog.retrieval(question, [{"id": "returns.md", "content": text}])
    """
    if not (scope := current()):
        return
    each = [documents] if isinstance(documents, str | Mapping) else documents
    found = capture(list(map(_fields, each)), strict=False)
    event = {"type": RETRIEVAL, "query": capture(query, strict=False), "documents": found}
    scope.child().record(event | {"threadId": scope.thread_id})


def _fields(document: Any) -> Any:
    """Take the usual fields of a framework's document, and leave out its embedding."""
    if isinstance(document, str | Mapping):
        return document
    names = ("id", "id_", "content", "page_content", "text", "score", "metadata")
    return {name: getattr(document, name) for name in names if hasattr(document, name)} or document
