"""Finding the JSON objects among the other words of a model's reply."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

_OBJECT_START = re.compile(r'\{\s*"')
_MAX_OBJECTS = 200


def objects_in(text: str, nested: bool = False) -> Iterator[tuple[range, Any]]:
    """Yield each object's span and value. A broken one has an empty span, and None."""
    decoder, end = json.JSONDecoder(strict=False), 0
    for opening in itertools.islice(_OBJECT_START.finditer(text), _MAX_OBJECTS):
        if (start := opening.start()) < end and not nested:
            continue
        span, value = range(0), None
        with contextlib.suppress(ValueError, RecursionError):
            value, end = decoder.raw_decode(text, start)
            span = range(start, end)
        yield span, value
