"""One result from each sample and epoch of an Inspect log, read one at a time."""

import contextlib
import os
import re
import sys
from collections.abc import Generator, Iterator
from typing import Any, BinaryIO

from msgspec import UNSET

from agency_eval.core import json_text, prices
from agency_eval.core.columns import field_at
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.limits import MAX_FILE_BYTES, MEGABYTE
from agency_eval.core.messages import one_line, warn
from agency_eval.imports.from_chat import from_chat
from agency_eval.imports.from_rows import add_score, add_tokens
from agency_eval.imports.imported import Imported
from agency_eval.records import fields
from agency_eval.suites.inputs import parse_tags

_CANCELLATIONS = ("CancelledError(", "Cancelled(")
"""How Inspect itself tells a sample that was stopped from one that failed."""
_NOT_A_NUMBER = re.compile(rb'(?<!\\)": ?(NaN|-?Infinity)(?=\s*[,}])')


def from_inspect(path: StrPath) -> Iterator[Imported]:
    """Read a log of either form, `.eval` or `.json`."""
    is_archive = os.fspath(path).lower().endswith(".eval")
    system = os.path.basename(path)
    seen = set()
    for count, sample in enumerate(_in_archive(path) if is_archive else _in_json(path), 1):
        if not (isinstance(sample, dict) and "id" in sample):
            raise InputError(f"{path}: sample {count} is not Inspect's. Export the log again.")
        sample.pop("events", None)
        place = f"{path}, sample {one_line(str(sample['id']))}, epoch {sample.get('epoch')}"
        try:
            json_text.check_nesting(sample)
        except ValueError as error:
            raise InputError(f"{place}: is {error}. Remove that sample.") from None
        imported = _imported(place, _resolved(sample, sample.pop("attachments", None)))
        imported.system = system
        seen.add((str(imported.id), str(imported.trial)))
        yield imported
    if not seen:
        raise InputError(f"{path}: holds no samples. Run Inspect without --no-log-samples.")
    header = _header_of_archive(path) if is_archive else _header_of_json(path)
    for sample_id, epoch in _planned(header) if header.get("status") != "success" else ():
        if (sample_id, str(epoch)) not in seen:
            yield Imported(
                place=str(path), system=system, id=sample_id, trial=epoch, is_missing=True
            )


def _planned(header: dict[str, Any]) -> Iterator[tuple[str, int]]:
    """Yield the id and epoch of each sample that was to be run."""
    ids = field_at(header, "eval.dataset.sample_ids")
    epochs = int(fields.number(field_at(header, "eval.config.epochs")) or 1)
    for sample_id in ids if isinstance(ids, list) else ():
        for epoch in range(1, epochs + 1):
            yield str(sample_id), epoch


def _imported(place: str, sample: dict[str, Any]) -> Imported:
    messages = sample.get("messages")
    about = {"model": field_at(sample, "output.model")}
    messages = messages if isinstance(messages, list) else []
    asked = sample.get("input")
    imported = from_chat(place, messages, about, _given_count(messages, asked))
    # A solver may have put the input into a template, which differs from one version to the next.
    imported.task = (
        from_chat(place, asked, {}, len(asked)).task if isinstance(asked, list) else asked
    )
    final = from_chat(place, [field_at(sample, "output.choices.0.message") or ""], {}).output
    imported.output = _stripped(field_at(sample, "output.completion") or final or imported.output)
    imported.expected = _stripped(sample.get("target")) or UNSET
    imported.id = sample["id"]
    imported.trial = sample.get("epoch")
    imported.error = fields.text(field_at(sample, "error.message"))
    is_cancelled = (imported.error or "").startswith(_CANCELLATIONS)
    imported.is_missing = is_cancelled or sample.get("invalidation") is not None
    imported.metadata = _object(sample.get("metadata"))
    imported.tags = parse_tags(imported.metadata.get("tags"), imported.metadata.get("category"))
    if imported.is_missing:
        return imported
    _add_usage(imported, sample)
    for name, score in _object(sample.get("scores")).items():
        try:
            add_score(imported, name, fields.member(score, "value"))
        except InputError:
            warn(f"the scorer {one_line(name)!r} gives no verdict or number, and is not read.")
    return imported


def _given_count(messages: list[Any], asked: Any) -> int:
    """Count the first messages that are the sample's input, with any that a solver put before."""
    roles = [fields.member(message, "role") for message in asked] if isinstance(asked, list) else []
    awaited = [role for role in roles if role != "system"]
    count = 0
    for number, message in enumerate(messages, 1):
        if awaited and fields.member(message, "role") == awaited[0]:
            awaited.pop(0)
            count = number
    return 0 if awaited else count


def _stripped(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _add_usage(imported: Imported, sample: dict[str, Any]) -> None:
    """Add a sample's time and tokens, and its cost if each of its models has a price."""
    if (seconds := fields.number(sample.get("total_time"))) is not None:
        imported.duration_ms = 1000 * seconds
    usages = _object(sample.get("model_usage"))
    for usage in usages.values():
        add_tokens(imported, usage)
    costs = [_cost(model, _object(usage)) for model, usage in usages.items()]
    if imported.cost_usd is None and costs and None not in costs:
        imported.cost_usd = sum(filter(None, costs))


def _cost(model: str, usage: dict[str, Any]) -> float | None:
    provider, _, name = model.partition("/")
    names = ("input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
    used_in, used_out, read, written = (int(fields.number(usage.get(key)) or 0) for key in names)
    total = int(fields.number(usage.get("total_tokens")) or 0)
    return prices.cost_usd(
        name,
        provider,
        input_tokens=max(used_in, total - used_out, read + written),
        output_tokens=used_out,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _resolved(value: Any, attachments: Any) -> Any:
    """Put back the long texts that Inspect stores only once."""
    if isinstance(value, str) and value.startswith("attachment://"):
        return fields.member(attachments, value.removeprefix("attachment://")) or value
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    return [_resolved(item, attachments) for item in value] if isinstance(value, list) else value


@contextlib.contextmanager
def _opened_archive(path: StrPath) -> Iterator[Any]:
    if sys.version_info >= (3, 14):
        import zipfile
    else:  # Newer logs are compressed with Zstandard.
        from backports.zstd import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except Exception as error:  # Each decompressor has errors of its own.
        raise _unreadable(path, error) from None


def _read_part(archive: Any, name: str) -> Any:
    """Read a file of the archive. One that was written again is there twice; the later counts."""
    if archive.getinfo(name).file_size > MAX_FILE_BYTES:
        raise ValueError(f"{name} is over {MAX_FILE_BYTES // MEGABYTE} MB")
    return json_text.decode(archive.read(name))


def _in_archive(path: StrPath) -> Iterator[Any]:
    with _opened_archive(path) as archive:
        for name in sorted(set(archive.namelist())):
            if re.fullmatch(r"samples/.*\.json", name):
                yield _read_part(archive, name)


def _header_of_archive(path: StrPath) -> dict[str, Any]:
    """Read what a log says of itself. One that was killed has only what it wrote at its start."""
    with _opened_archive(path) as archive:
        for name in ("header.json", "_journal/start.json"):
            if name in archive.namelist():
                return _object(_read_part(archive, name))
    return {}


def _in_json(path: StrPath, where: str = "samples.item") -> Generator[Any, None, None]:
    import ijson

    with open(path, "rb") as file:
        try:
            yield from ijson.items(_StrictJson(file), where, use_float=True)
        except (ijson.JSONError, ValueError) as error:
            raise _unreadable(path, error) from None


def _header_of_json(path: StrPath) -> dict[str, Any]:
    header = {}
    for key in ("status", "eval"):
        with contextlib.closing(_in_json(path, key)) as values:
            header[key] = next(values, None)
    return header


def _unreadable(path: StrPath, error: Exception) -> InputError:
    return InputError(f"{path}: not a whole Inspect log: {one_line(str(error))}. Export it again.")


class _StrictJson:
    """A file in which NaN, which Inspect writes for a missing score, reads as null."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        data = size and self._file.read(size) + self._file.readline(MEGABYTE)
        if data and (b"NaN" in data or b"Infinity" in data):
            return _NOT_A_NUMBER.sub(b'":null', data)
        return data or b""
