"""How well a judge agrees with labels."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, get_args

from agency_eval.analysis.significance import exact_interval, share
from agency_eval.core.json_text import Stored
from agency_eval.judges.samples import (
    SIGN,
    Band,
    Preference,
    Winner,
    band,
    counted_winner,
    orders_disagree,
)

if TYPE_CHECKING:
    from agency_eval.judges.labels import LabelledPair


class BandAgreement(Stored):
    confidence: Band
    pairs: int
    agreement: float | None


class Miss(Stored):
    """A pair on which the judge and the label differ."""

    id: str
    label: Winner
    winner: Winner
    confidence: float
    reasoning: str


class Agreement(Stored, kw_only=True):
    """A judge's figures on the labelled pairs that it judged."""

    pairs: int
    agreement: float | None
    interval: tuple[float, float]
    agreement_ties_half: float | None
    """Half a point where only one of the judge and the label is a tie."""
    kappa: float | None
    first_shown_rate: float | None
    order_disagreement: float | None
    longer_rate: float | None
    labels_longer_rate: float | None
    chance_agreement: float | None = None
    """What a judge would reach that gave the same verdicts, but to the pairs at random."""
    beats_chance: bool | None = None
    """Whether its verdicts follow the labels by more than luck explains. None if the labels are
    too few or too alike to tell."""
    favours_longer: bool = False
    """Whether it nearly always picks the longer response, and clearly more than the labels do."""
    by_confidence: list[BandAgreement]
    wrong: list[Miss]


def measure_agreement(
    judged: Sequence[tuple["LabelledPair", Preference]], confidence_threshold: int, alpha: float
) -> Agreement:
    """Compare the labels with the verdicts, counted as `judge` counts them."""
    preferences = [preference for _, preference in judged]
    winners = [counted_winner(p.winner, p.confidence, confidence_threshold) for p in preferences]
    pairs = [pair for pair, _ in judged]
    labels = [pair.label for pair in pairs]
    agreed = sum(label == winner for label, winner in zip(labels, winners, strict=True))
    distance = sum(abs(SIGN[x] - SIGN[y]) / 2 for x, y in zip(labels, winners, strict=True))
    splits = [split for p in preferences if (split := orders_disagree(p.samples)) is not None]
    wrong = [
        Miss(pair.id, pair.label, winner, preference.confidence, preference.reasoning)
        for (pair, preference), winner in zip(judged, winners, strict=True)
        if pair.label != winner
    ]
    # Before the threshold, so that these show whether another threshold would serve better.
    bands = {
        name: [pair.label == p.winner for pair, p in judged if band(p.confidence) == name]
        for name in get_args(Band)
    }
    return Agreement(
        pairs=len(judged),
        agreement=share(agreed, len(judged)),
        interval=exact_interval(agreed, len(judged), alpha),
        agreement_ties_half=share(len(judged) - distance, len(judged)),
        kappa=_cohens_kappa(labels, winners),
        first_shown_rate=_first_shown_rate(preferences),
        order_disagreement=share(sum(splits), len(splits)),
        longer_rate=_longer_rate(pairs, winners),
        labels_longer_rate=_longer_rate(pairs, labels),
        by_confidence=[
            BandAgreement(name, len(hits), share(sum(hits), len(hits)))
            for name, hits in bands.items()
        ],
        wrong=sorted(wrong, key=lambda miss: (miss.winner == "tie", -miss.confidence)),
    )


def _cohens_kappa(one: Sequence[Winner], other: Sequence[Winner]) -> float | None:
    """Return the agreement beyond chance, or None if both only ever say the same one thing."""
    first, second = Counter(one), Counter(other)
    by_chance = sum(count * second[label] for label, count in first.items())
    agreed = sum(x == y for x, y in zip(one, other, strict=True))
    return share(len(one) * agreed - by_chance, len(one) ** 2 - by_chance)


def _first_shown_rate(preferences: list[Preference]) -> float | None:
    """Return how often the first response shown won.

    The orders weigh the same, or a lead for A would look like a liking for the first place.
    """
    votes = [s for preference in preferences for s in preference.samples if s.winner in ("A", "B")]
    by_order = [[s.winner == order[0] for s in votes if s.order == order] for order in ("AB", "BA")]
    return sum(sum(firsts) / len(firsts) for firsts in by_order) / 2 if all(by_order) else None


def _longer_rate(pairs: list["LabelledPair"], winners: list[Winner]) -> float | None:
    leads = [
        SIGN[winner] * (len(pair.a.response or "") - len(pair.b.response or ""))
        for pair, winner in zip(pairs, winners, strict=True)
    ]
    return share(sum(lead > 0 for lead in leads), sum(lead != 0 for lead in leads))
