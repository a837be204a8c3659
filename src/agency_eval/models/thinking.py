"""Leaving out what a model thought aloud, where its server didn't."""

import re

from agency_eval.models.embedded_json import objects_in

_TAG = r"(?:\w+:)?(?:think(?:ing)?|thoughts?|reasoning|scratchpad)"
_MARK = re.compile(
    rf"(?P<start><{_TAG}>|\[THINK\]|◁think▷|<\|(?:START_THINKING|begin_of_thought)\|>"
    r"|<\|channel\|?>(?:analysis|thought))"
    rf"|</{_TAG}>|\[/THINK\]|◁/think▷|<\|(?:END_THINKING|end_of_thought)\|>|<channel\|>"
    r"|<\|channel\|>final(?:[^{]{0,40}?<\|message\|>)?|assistantfinal|\[BEGIN FINAL RESPONSE\]",
    re.I,
)


def after_thinking(text: str) -> str:
    """Return what follows a reply's thinking, which is nothing if the thinking never ends.

    The opening mark is often missing, as a chat template puts it in the prompt. A mark within a
    JSON object is only being quoted.
    """
    if not _MARK.search(text):
        return text
    objects, start, end = [span for span, _ in objects_in(text)], 0, None
    for mark in _MARK.finditer(text):
        if any(mark.start() in span for span in objects):
            continue
        if not mark["start"]:
            start, end = mark.end(), None
        elif end is None:
            end = mark.start()
    return text[start:end]
