"""Reading traces from OTLP JSON."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.documents import read_json_lines
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_bytes
from agency_eval.traces.spans.conventions import Span

_Nanoseconds = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]


class _Wire(msgspec.Struct, rename="camel"):
    pass


class _List(_Wire):
    values: list["_Value"] = []


class _Pairs(_Wire):
    values: list["_Pair"] = []


class _Value(_Wire):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: _List | None = None
    kvlist_value: _Pairs | None = None

    def plain(self) -> Any:
        if self.array_value:
            return [item.plain() for item in self.array_value.values]
        if self.kvlist_value:
            return _mapping(self.kvlist_value.values)
        return next((value for value in msgspec.structs.astuple(self) if value is not None), None)


class _Pair(_Wire):
    key: str
    value: _Value | None = None


class _Status(_Wire):
    code: int | str = 0
    message: str = ""


class _Span(_Wire):
    trace_id: str
    span_id: str
    start_time_unix_nano: _Nanoseconds
    end_time_unix_nano: _Nanoseconds
    parent_span_id: str | None = None
    name: str = ""
    attributes: list[_Pair] = []
    status: _Status | None = None


class _Named(_Wire):
    name: str = ""


class _Scope(_Wire):
    scope: _Named | None = None
    spans: list[_Span] = []


class _Resource(_Wire):
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []


class _Export(_Wire):
    resource_spans: list[_Resource] = []
    batches: list[_Resource] = []


def read_traces(path: StrPath) -> dict[str, list[Span]]:
    """The spans of each trace id. A span that was exported twice is kept once."""
    traces: dict[str, dict[str, Span]] = {}
    for place, document in _exports(path):
        try:
            export = msgspec.convert(document, _Export, strict=False)
        except ValueError as error:
            raise InputError(f"{place}: not OTLP JSON: {error}. Export the traces again.") from None
        for resource in export.resource_spans + export.batches:
            for scope in resource.scope_spans + resource.instrumentation_library_spans:
                for span in scope.spans:
                    traces.setdefault(span.trace_id, {})[span.span_id] = _span(span, scope.scope)
    return {trace_id: list(spans.values()) for trace_id, spans in traces.items()}


def _exports(path: StrPath) -> Iterator[tuple[str, Any]]:
    """One export, a list of them, or one a line."""
    try:
        document = json_text.decode(read_bytes(path))
        json_text.check_nesting(document)
    except ValueError as error:
        if getattr(error, "msg", "") != "Extra data":
            raise InputError(f"{path}: not JSON: {error}. Export the traces again.") from None
        yield from read_json_lines(path)
    else:
        yield from (
            (str(path), item) for item in (document if isinstance(document, list) else [document])
        )


def _span(wire: _Span, scope: _Named | None) -> Span:
    failed = wire.status and wire.status.code in (2, "2", "STATUS_CODE_ERROR", "ERROR")
    return Span(
        span_id=wire.span_id,
        parent_id=wire.parent_span_id or None,
        name=wire.name,
        start_ns=wire.start_time_unix_nano,
        end_ns=max(wire.start_time_unix_nano, wire.end_time_unix_nano),
        attributes=_mapping(wire.attributes),
        error=(wire.status.message or "failed") if wire.status and failed else None,
        source=scope.name if scope else "",
    )


def _mapping(pairs: list[_Pair]) -> dict[str, Any]:
    return {pair.key: pair.value.plain() for pair in pairs if pair.value}
