"""Filling in the variables and the files that promptfoo's values name."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.columns import field_at
from agency_eval.core.documents import read_document
from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside, read_text
from agency_eval.core.limits import MAX_LINE_BYTES, MEGABYTE
from agency_eval.core.tables import DOCUMENT_SUFFIXES

FILE = "file://"
_CODE = re.compile(r"\.(py|rb|[cm]?[jt]s)(:[\w.]+)?$")
_MEDIA = re.compile(r"\.(pdf|png|jpe?g|gif|webp|bmp|mp[34]|wav|webm|mov|ogg|m4a|flac)$", re.I)
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+(?:\.\w+)*)\s*(?:\|\s*(lower|upper|trim)\s*)?\}\}")
_FILTERS: dict[str, Callable[[str], str]] = {
    "lower": str.lower,
    "upper": str.upper,
    "trim": str.strip,
}
_MOST_PASSES = 5
"""How deep promptfoo fills one variable into another."""


class NotApplied(Exception):
    """An assertion can't be made into a check. The message says why."""


def is_file_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE)


def is_code(reference: str) -> bool:
    return reference.startswith("package:") or _CODE.search(reference) is not None


def file_at(place: str, folder: Path, reference: str) -> Path:
    """Find the file that a suite names. One from elsewhere must not reach the user's own files."""
    path = folder / reference.removeprefix(FILE)
    if is_code(reference) or "://" in reference.removeprefix(FILE):
        raise InputError(
            f"{place}: {reference} is code or a service, which is not used. Save what it gives "
            "in a file, and name that."
        )
    if not os.path.isfile(path):
        raise InputError(f"{place}: {reference} names no file. It is relative to the suite.")
    if not (is_inside(path, folder) or is_inside(path, os.curdir)):
        raise InputError(f"{place}: {reference} is outside the project. Copy it in.")
    return path


class Scope(msgspec.Struct):
    """What the values of one test can refer to."""

    place: str
    folder: Path
    variables: dict[str, Any]
    asserted: set[str] = set()
    """The variables that have been filled into an assertion."""

    def load_variables(self) -> None:
        """Replace each variable that names a file, or other variables, by what it stands for."""
        for name, value in self.variables.items():
            if is_file_reference(value):
                self.variables[name] = self._text_of(value)
        for _ in range(_MOST_PASSES):
            for name, value in self.variables.items():
                if isinstance(value, str) and "{{" in value:
                    self.variables[name] = self._with_variables(value)

    def filled(self, value: Any) -> Any:
        """Return an assertion's value, with its file read or its variables filled in."""
        if isinstance(value, list):
            return [self.filled(item) if isinstance(item, str) else item for item in value]
        if not isinstance(value, str):
            return value
        if value.startswith((FILE, "package:")) and is_code(value):
            raise NotApplied("takes its value from code")
        if is_file_reference(value):
            path = file_at(self.place, self.folder, value)
            is_data = path.suffix in DOCUMENT_SUFFIXES
            return read_document(path) if is_data else read_text(path, MAX_LINE_BYTES).strip()
        if re.search(r"\{[{%#]", _PLACEHOLDER.sub("", value)):
            raise NotApplied("has a template that does more than fill in variables")
        for path, _ in _PLACEHOLDER.findall(value):
            self._require(path)
        return self._with_variables(value)

    def _require(self, path: str) -> None:
        name = path.partition(".")[0]
        if name == "env" and name not in self.variables:
            raise NotApplied("takes its value from the environment")
        if field_at(self.variables, path) is None:
            raise InputError(f"{self.place}: an assertion needs the variable {path!r}. Add it.")
        self.asserted.add(name)

    def _with_variables(self, template: str) -> str:
        length = len(template)

        def text_for(found: re.Match[str]) -> str:
            nonlocal length
            if (value := field_at(self.variables, found[1])) is None:
                return found[0]
            items = value if isinstance(value, list) else [value]
            text = ",".join(map(json_text.as_text, items))
            length += len(text)
            if length > MAX_LINE_BYTES:
                raise InputError(
                    f"{self.place}: is over {MAX_LINE_BYTES // MEGABYTE} MB with its variables "
                    "filled in. Shorten them."
                )
            return _FILTERS.get(found[2], str)(text)

        return _PLACEHOLDER.sub(text_for, template)

    def _text_of(self, reference: str) -> str:
        path = file_at(self.place, self.folder, reference)
        if _MEDIA.search(reference):
            raise InputError(f"{self.place}: {reference} is not text. Give the agent its path.")
        if path.suffix in (".yaml", ".yml"):
            return json_text.encode(read_document(path)).decode()
        return read_text(path, MAX_LINE_BYTES).strip()
