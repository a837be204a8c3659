"""One result from each sample and epoch of an Inspect log, read one at a time."""

import os
import re
import sys
from collections.abc import Iterator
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

_NOT_A_NUMBER = re.compile(rb'(?<!\\)": ?(NaN|-?Infinity)(?=\s*[,}])')


def from_inspect(path: StrPath) -> Iterator[Imported]:
    """Read a log of either form, `.eval` or `.json`."""
    is_archive, count = os.fspath(path).lower().endswith(".eval"), 0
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
        imported.system = os.path.basename(path)
        yield imported
    if not count:
        raise InputError(f"{path}: holds no samples. Run Inspect without --no-log-samples.")


def _imported(place: str, sample: dict[str, Any]) -> Imported:
    messages = sample.get("messages")
    about = {"model": field_at(sample, "output.model")}
    imported = from_chat(place, messages if isinstance(messages, list) else [], about)
    # A solver may have put the input into a template, which differs from one version to the next.
    asked = sample.get("input")
    imported.task = from_chat(place, asked, {}).task if isinstance(asked, list) else asked
    final = from_chat(place, [field_at(sample, "output.choices.0.message") or ""], {}).output
    imported.output = _stripped(field_at(sample, "output.completion") or final or imported.output)
    imported.expected = _stripped(sample.get("target")) or UNSET
    imported.id = sample["id"]
    imported.trial = sample.get("epoch")
    imported.error = fields.text(field_at(sample, "error.message"))
    imported.metadata = _object(sample.get("metadata"))
    imported.tags = parse_tags(imported.metadata.get("tags"), imported.metadata.get("category"))
    _add_usage(imported, sample)
    for name, score in _object(sample.get("scores")).items():
        try:
            add_score(imported, name, fields.member(score, "value"))
        except InputError:
            warn(f"the scorer {one_line(name)!r} gives no verdict or number, and is not read.")
    return imported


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


def _in_archive(path: StrPath) -> Iterator[Any]:
    if sys.version_info >= (3, 14):
        import zipfile
    else:  # Newer logs are compressed with Zstandard.
        from backports.zstd import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was retried is there twice, and the later one counts.
            parts = {part.filename: part for part in archive.infolist()}
            for name in sorted(name for name in parts if re.fullmatch(r"samples/.*\.json", name)):
                if parts[name].file_size > MAX_FILE_BYTES:
                    raise ValueError(f"{name} is over {MAX_FILE_BYTES // MEGABYTE} MB")
                yield json_text.decode(archive.read(parts[name]))
    except InputError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise _unreadable(path, error) from None


def _in_json(path: StrPath) -> Iterator[Any]:
    import ijson

    with open(path, "rb") as file:
        try:
            yield from ijson.items(_StrictJson(file), "samples.item", use_float=True)
        except (ijson.JSONError, ValueError) as error:
            raise _unreadable(path, error) from None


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
