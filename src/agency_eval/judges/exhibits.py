"""The files that go with one question, or why the judge can't answer it."""

from collections.abc import Iterable

import msgspec

from agency_eval.core.media import MARK, SVG, ByMark, Media, marks_in
from agency_eval.core.messages import counted, warn
from agency_eval.core.secrets import without_anything_like_a_key
from agency_eval.judges import prompts
from agency_eval.models.protocol import Abilities, Request
from agency_eval.models.sight import SEEING_JUDGES, CannotSee, exhibits
from agency_eval.suites.inputs import Input

_TEXT_TYPES = ("text/", SVG, "application/json", "application/xml")
_MOST_TEXT_BYTES = 200_000


class Unseen(msgspec.Struct):
    """Stands in place of an answer that would rest on something that the judge can't see."""

    why: str


class Exhibits:
    """The files whose marks are in some texts. Making this raises CannotSee.

    One that is itself text, as an SVG is, goes into the prompt, where any judge can read it.
    """

    def __init__(
        self, texts: list[str | None], held: ByMark, abilities: Abilities, secrets: frozenset[str]
    ) -> None:
        media = [held.get(mark) or _not_held(mark) for mark in marks_in(*texts)]
        self._sources = {
            each.mark: without_anything_like_a_key(each.data.decode(errors="replace"), secrets)
            for each in media
            if each.data is not None and _is_short_text(each)
        }
        others = [each for each in media if each.mark not in self._sources]
        self._exhibits = exhibits(others, abilities.sees, abilities.media_limits)

    def added_to(self, request: Request) -> Request:
        """Return a request with the files, in the order in which it names them."""
        if not (self._sources or self._exhibits):
            return request
        in_order = sorted(self._exhibits, key=lambda exhibit: request.user.find(exhibit.mark))
        sources = (prompts.file_section(*each) for each in sorted(self._sources.items()))
        return msgspec.structs.replace(
            request,
            system=request.system + prompts.ON_FILES,
            user="\n\n".join([*sources, request.user]),
            exhibits=tuple(in_order),
        )


def require_visible_difference(first: prompts.Showing, second: prompts.Showing) -> None:
    """Raise CannotSee if two trials differ only in files whose content no judge is shown."""
    if (first.response, first.log) != (second.response, second.log):
        return
    if differing := sorted({path for path, _ in first.unshown_files ^ second.unshown_files}):
        raise CannotSee(
            f"the trials differ only within {differing[0]}, which no judge is shown. "
            "Test that file with a check, and pass --show answer"
        )


def warn_of_unseen_attachments(inputs: Iterable[Input], abilities: Abilities) -> None:
    """Say, before any agent runs, how many inputs have a kind of file that the judge can't see."""
    unseen = {"image", "pdf"}.difference(abilities.sees)
    count = sum(
        any(
            Media(each.media_type, "").kind in unseen and each.media_type != SVG
            for each in item.attachments
        )
        for item in inputs
        if item.goal or any(check.meets for check in item.checks)
    )
    if count:
        warn(
            f"this judge can't see the images or PDFs of {counted(count, 'input')}, and will give "
            f"no verdict there. Use {SEEING_JUDGES}."
        )


def _is_short_text(media: Media) -> bool:
    return media.media_type.startswith(_TEXT_TYPES) and len(media.data or b"") <= _MOST_TEXT_BYTES


def _not_held(mark: str) -> Media:
    found = MARK.fullmatch(mark)
    assert found
    return Media(f"{found[1]}/*", "")
