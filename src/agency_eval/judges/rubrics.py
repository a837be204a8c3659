"""A rubric: weighted criteria to score by."""

from typing import Annotated

import msgspec

from agency_eval.core.documents import convert, read_document
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath


class Criterion(msgspec.Struct, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    description: str = ""
    weight: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 1

    @property
    def text(self) -> str:
        return f"{self.name}: {self.description}" if self.description else self.name


def load_rubric(path: StrPath) -> list[Criterion]:
    """Read the criteria of a JSON or YAML rubric."""
    document = read_document(path)
    items = document.get("criteria") if isinstance(document, dict) else document
    if not isinstance(items, list) or not items:
        raise InputError(
            f'{path}: a rubric is a list like [{{"name", "description", "weight"}}]. Add one.'
        )
    return [
        convert(
            {"name": item} if isinstance(item, str) else item,
            Criterion,
            f"{path}, criterion {number}",
        )
        for number, item in enumerate(items, 1)
    ]
