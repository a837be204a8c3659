"""Whether labels can carry a decision: how many they are, and how they were drawn."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

import msgspec

from agency_eval.analysis.findings import Finding, TagFindings
from agency_eval.analysis.measurements import PREFERENCE, MeasuredInput, MeasuredPair, Missing
from agency_eval.analysis.people import FEWEST_LABELS, prediction
from agency_eval.core.messages import counted, one_line

# The chance that a sample which is random is taken for one that is not.
_FALSE_SUSPICION = 0.001


class LabelCounts(msgspec.Struct):
    """The first three count inputs, of those that can be labelled."""

    labelled: int
    skipped: int
    of: int
    conflicts: int
    judged: int
    agreement: float | None


def count_labels(inputs: Sequence[MeasuredInput]) -> LabelCounts:
    """Count the labels and the skips, and how often a label is the judge's verdict."""
    by_input = [pairs for item in inputs if (pairs := _open_pairs(item))]
    pairs = [pair for pairs in by_input for pair in pairs if pair.labels]
    labelled = sum(any(pair.labels for pair in pairs) for pairs in by_input)
    hits = [
        pair.labels.count(pair.preference) / len(pair.labels)
        for pair in pairs
        if not isinstance(pair.preference, Missing)
    ]
    return LabelCounts(
        labelled=labelled,
        skipped=sum(map(_was_offered, by_input)) - labelled,
        of=len(by_input),
        conflicts=sum(len(set(pair.labels)) > 1 for pair in pairs),
        judged=len(hits),
        agreement=fmean(hits) if hits else None,
    )


def too_few(counts: LabelCounts) -> str | None:
    """Say that the labels are too few to pass a gate on, if they are."""
    needed = min(FEWEST_LABELS, counts.of - counts.skipped)
    if counts.labelled >= needed:
        return None
    return f"{counted(counts.labelled, 'label')} can't stand for the people: label {needed} or more"


def sign_of_picking(inputs: Sequence[MeasuredInput]) -> str | None:
    """Say how the labelled inputs differ from the rest, if it is more than a random draw would."""
    from scipy.stats import hypergeom

    members = [
        (set(_traits(item, pairs)), pairs) for item in inputs if (pairs := _open_pairs(item))
    ]
    drawn = [traits for traits, pairs in members if _was_offered(pairs)]
    everywhere = Counter(trait for traits, _ in members for trait in traits)
    among_drawn = Counter(trait for traits in drawn for trait in traits)

    def chance(trait: str) -> float:
        sizes, count = (len(members), everywhere[trait], len(drawn)), among_drawn[trait]
        return 2 * float(min(hypergeom.cdf(count, *sizes), hypergeom.sf(count - 1, *sizes)))

    oddest = min(sorted(everywhere), key=chance)
    if chance(oddest) * len(everywhere) >= _FALSE_SUSPICION:
        return None
    return (
        f"the labels are not a random sample, since {oddest} {among_drawn[oddest]:,} of their "
        f"{counted(len(drawn), 'input')} and {everywhere[oddest]:,} of all {len(members):,}; "
        "label in the report's label mode"
    )


def standing_loss(
    judges: tuple[list[Finding], list[TagFindings]],
    peoples: tuple[list[Finding], list[TagFindings]],
    inputs: Sequence[MeasuredInput],
) -> str | None:
    """Name a loss that the judge found, and that the labels are too few to confirm or rule out.

    Otherwise a handful of labels would turn any failed gate into "no difference found".
    """
    by_judge, by_people = _preferences(*judges), _preferences(*peoples)

    def is_overruled(tag: str | None) -> bool:
        judge, people = by_judge.get(tag), by_people.get(tag)
        return bool(judge and people and judge.change < people.interval[0])

    # A judge whose overall loss is overruled is no witness against a tag either.
    if is_overruled(None) and by_judge[None].better == "A":
        return None
    for tag, finding in by_judge.items():
        is_confirmed = tag in by_people and by_people[tag].better == "A"
        if finding.better == "A" and not (is_confirmed or is_overruled(tag)):
            counts = count_labels([item for item in inputs if tag is None or tag in item.tags])
            if counts.labelled + counts.skipped < counts.of:
                where = "" if tag is None else f" on {one_line(tag, 60)}"
                return (
                    f"the judge finds B worse{where}, and {counted(counts.labelled, 'label')} "
                    "can neither confirm that nor rule it out: label more"
                )
    return None


def _preferences(overall: list[Finding], by_tag: list[TagFindings]) -> dict[str | None, Finding]:
    groups = [(None, overall), *((tagged.tag, tagged.measures) for tagged in by_tag)]
    return {tag: f for tag, findings in groups for f in findings if f.name == PREFERENCE}


def _open_pairs(item: MeasuredInput) -> list[MeasuredPair]:
    return [pair for pair in item.pairs if pair.needs_opinion]


def _was_offered(pairs: list[MeasuredPair]) -> bool:
    return any(pair.labels or pair.is_skipped for pair in pairs)


def _traits(item: MeasuredInput, pairs: list[MeasuredPair]) -> Iterator[str]:
    """Name what someone could have picked an input by, each as the start of a clause."""
    lead = prediction(pairs)
    yield f"the judge preferred {'B' if lead > 0 else 'A' if lead < 0 else 'neither'} on"
    yield from (f"the tag {one_line(tag, 60)} is on" for tag in item.tags)
    if all(pair.has_one_response for pair in pairs):
        yield "only the logs differ on"
