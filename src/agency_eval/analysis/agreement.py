"""How well a judge agrees with labels."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, get_args

from agency_eval.analysis.significance import exact_interval, normal_test, share, sign_test
from agency_eval.core.json_text import Stored
from agency_eval.judges.samples import (
    SIGN,
    Band,
    Preference,
    Sample,
    Winner,
    band,
    counted_winner,
    in_both_orders,
    orders_disagree,
)

if TYPE_CHECKING:
    from agency_eval.judges.labels import LabelledPair

# A judge whose kappa is under this, on enough labels, is said to be no better than chance.
_SLIGHT_KAPPA = 0.2
_FEWEST_LABELS, _FEWEST_UNLIKE = 10, 3
_NEARLY_ALWAYS = 0.8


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
    samples = in_both_orders([preference.samples for preference in preferences])
    splits = [split for split in map(orders_disagree, samples) if split is not None]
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
    # Where two people's files are joined, a pair's second label is no new pair.
    distinct = len({(p.id, p.assignment.goal, p.a.response, p.b.response) for p in pairs})
    repeats = len(pairs) / distinct if pairs else 1
    return Agreement(
        pairs=len(judged),
        agreement=share(agreed, len(judged)),
        interval=exact_interval(agreed / repeats, distinct, alpha),
        agreement_ties_half=share(len(judged) - distance, len(judged)),
        kappa=_cohens_kappa(labels, winners),
        first_shown_rate=_first_shown_rate(samples),
        order_disagreement=share(sum(splits), len(splits)),
        longer_rate=_longer_rate(pairs, winners),
        labels_longer_rate=_longer_rate(pairs, labels),
        chance_agreement=share(_agreed_by_chance(labels, winners), len(judged) ** 2),
        beats_chance=_beats_chance(labels, winners, repeats, alpha),
        favours_longer=_favours_longer(pairs, winners, alpha),
        by_confidence=[
            BandAgreement(name, len(hits), share(sum(hits), len(hits)))
            for name, hits in bands.items()
        ],
        wrong=sorted(wrong, key=lambda miss: (miss.winner == "tie", -miss.confidence)),
    )


def _cohens_kappa(one: Sequence[Winner], other: Sequence[Winner]) -> float | None:
    """Return the agreement beyond chance, or None if both only ever say the same one thing."""
    by_chance = _agreed_by_chance(one, other)
    agreed = sum(x == y for x, y in zip(one, other, strict=True))
    return share(len(one) * agreed - by_chance, len(one) ** 2 - by_chance)


def _agreed_by_chance(one: Sequence[Winner], other: Sequence[Winner]) -> int:
    """Count the agreements if each of one list were set against each of the other."""
    second = Counter(other)
    return sum(count * second[label] for label, count in Counter(one).items())


def _beats_chance(
    labels: list[Winner], winners: list[Winner], repeats: float, alpha: float
) -> bool | None:
    """Test the agreement against a reshuffling of the verdicts, with Fleiss's variance."""
    count, given, judged = len(labels), Counter(labels), Counter(winners)
    agreed = sum(label == winner for label, winner in zip(labels, winners, strict=True))
    if count / repeats < _FEWEST_LABELS:
        return None
    if count - max(given.values()) < _FEWEST_UNLIKE:
        # Such labels can't show that a judge follows them, but only that it does worse than a coin.
        return False if exact_interval(agreed / repeats, count / repeats, alpha)[1] < 0.5 else None
    chance = _agreed_by_chance(labels, winners) / count**2
    skew = sum(n * judged[side] * (n + judged[side]) for side, n in given.items()) / count**3
    excess, variance = agreed - count * chance, count * (chance + chance**2 - skew)
    if excess > 1e-9 and normal_test(excess, variance * repeats) < 2 * alpha:
        return True
    return False if excess / (count * (1 - chance)) < _SLIGHT_KAPPA else None


def _favours_longer(pairs: list["LabelledPair"], winners: list[Winner], alpha: float) -> bool:
    """Say whether the longer response nearly always wins, and mostly where the label says not."""
    overruled = [
        _length_lead(pair, winner)
        for pair, winner in zip(pairs, winners, strict=True)
        if SIGN[winner] * SIGN[pair.label] < 0
    ]
    longer, shorter = sum(lead > 0 for lead in overruled), sum(lead < 0 for lead in overruled)
    is_beyond_chance = longer > shorter and sign_test(longer, shorter) < 2 * alpha
    return is_beyond_chance and (_longer_rate(pairs, winners) or 0) >= _NEARLY_ALWAYS


def _first_shown_rate(pairs: list[Sequence[Sample]]) -> float | None:
    """Return how often the first response shown won.

    The orders weigh the same, or a lead for A would look like a liking for the first place.
    """
    votes = [s for samples in pairs for s in samples if s.winner in ("A", "B")]
    by_order = [[s.winner == order[0] for s in votes if s.order == order] for order in ("AB", "BA")]
    return sum(sum(firsts) / len(firsts) for firsts in by_order) / 2 if all(by_order) else None


def _longer_rate(pairs: list["LabelledPair"], winners: list[Winner]) -> float | None:
    leads = list(map(_length_lead, pairs, winners))
    return share(sum(lead > 0 for lead in leads), sum(lead != 0 for lead in leads))


def _length_lead(pair: "LabelledPair", winner: Winner) -> int:
    """Return by how many characters the winner's response is the longer."""
    return SIGN[winner] * (len(pair.a.response or "") - len(pair.b.response or ""))
