"""Values that are written differently and mean the same, which a check that forbids must catch."""

import re
from decimal import Decimal, InvalidOperation
from typing import Any

from agency_eval.core import json_text

_SPACED_PUNCTUATION = re.compile(r" ?([{}\[\]:,]) ?")
_QUOTED_SCALAR = re.compile(r'(?<=[:\[,])"(-?\d+(?:\.\d+)?|true|false)"')


def could_mean(wanted: Any, actual: Any) -> bool:
    """Say whether a tool could take `actual` for `wanted`. An object may have further fields."""
    wanted, actual = json_text.structure_in(wanted), json_text.structure_in(actual)
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return all(key in actual and could_mean(wanted[key], actual[key]) for key in wanted)
    if isinstance(wanted, list) and isinstance(actual, list):
        return len(wanted) == len(actual) and all(map(could_mean, wanted, actual))
    if isinstance(wanted, str) and isinstance(actual, str):  # The version 1.10 is not 1.1.
        return wanted.strip() == actual.strip()
    return bool(_scalar(wanted) == _scalar(actual))


def _scalar(value: Any) -> Any:
    written = json_text.as_text(value).strip().lower()
    try:
        number = Decimal(written)
    except InvalidOperation:
        return written
    return number if number.is_finite() else written


def tight_json(text: str) -> str:
    """Remove the spaces around JSON's punctuation, and the quotes around its numbers."""
    return _QUOTED_SCALAR.sub(r"\1", _SPACED_PUNCTUATION.sub(r"\1", " ".join(text.split())))
