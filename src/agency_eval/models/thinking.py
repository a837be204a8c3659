"""Leaving out what a model thought aloud, where its server didn't."""

import contextlib
import itertools
import json
import re

_TAG = r"(?:\w+:)?(?:think(?:ing)?|thoughts?|reasoning|scratchpad)"
_MARK = re.compile(
    rf"(?P<start><{_TAG}>|\[THINK\]|◁think▷|<\|(?:START_THINKING|begin_of_thought)\|>"
    r"|<\|channel\|?>(?:analysis|thought))"
    rf"|</{_TAG}>|\[/THINK\]|◁/think▷|<\|(?:END_THINKING|end_of_thought)\|>|<channel\|>"
    r"|<\|channel\|>final(?:[^{]{0,40}?<\|message\|>)?|assistantfinal|\[BEGIN FINAL RESPONSE\]",
    re.I,
)
_OBJECT_START = re.compile(r'\{\s*"')
_MAX_OBJECTS = 200


def after_thinking(text: str) -> str:
    """Return what follows a reply's thinking, which is nothing if the thinking never ends.

    The opening mark is often missing, as a chat template puts it in the prompt. A mark within a
    JSON object is only being quoted.
    """
    if not _MARK.search(text):
        return text
    objects, start, end = _object_spans(text), 0, None
    for mark in _MARK.finditer(text):
        if any(mark.start() in span for span in objects):
            continue
        if not mark["start"]:
            start, end = mark.end(), None
        elif end is None:
            end = mark.start()
    return text[start:end]


def _object_spans(text: str) -> list[range]:
    decoder, spans = json.JSONDecoder(strict=False), [range(0)]
    for opening in itertools.islice(_OBJECT_START.finditer(text), _MAX_OBJECTS):
        if opening.start() >= spans[-1].stop:
            with contextlib.suppress(ValueError, RecursionError):
                spans.append(range(opening.start(), decoder.raw_decode(text, opening.start())[1]))
    return spans
