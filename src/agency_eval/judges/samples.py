"""From samples to the verdict on one pair. docs/judging.md gives the rules."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Literal, get_args

import msgspec

from agency_eval.judges.replies import Vote
from agency_eval.models.protocol import CallError

Winner = Literal["A", "B", "tie"]
Order = Literal["AB", "BA"]
Band = Literal["low", "medium", "high"]

SIGN = {"A": 1, "B": -1, "tie": 0, None: 0}
IDENTICAL = "The responses are identical."
_TIE_ZONE = 10
_MARK = re.compile(r"\[\[([AB])\]\]")
_LETTER_AS_A_NAME = (
    r"(^|[.,;:!?(—]\s*|\b(?i:responses?|answers?|outputs?|and|or|but|while|whereas|(al)?though"
    r"|because|since|so|than|unlike|over|beats|both|from|in|of|to|with|whilst|yet|that) )[AB]\b"
)
_SWAPPED_LETTERS = "[Shown in the other order: its A is your B, and its B is your A.] "


class Sample(msgspec.Struct, omit_defaults=True):
    """One call. `winner` is in the user's letters whatever the order, and None if it failed."""

    winner: Winner | None
    confidence: int | float
    reasoning: str
    order: Order
    error: str | None = None
    swapped: bool = False
    """Whether `reasoning` still has the letters of the other order."""


class Preference(msgspec.Struct):
    """The judge's verdict on one pair."""

    winner: Winner
    confidence: int | float
    score: int | float
    """From 100 for A to -100 for B."""
    reasoning: str
    samples: list[Sample] = []


def counted_winner(winner: Winner, confidence: float, threshold: float) -> Winner:
    """Return who the pair counts for: a win under the confidence threshold is a tie."""
    return winner if confidence >= threshold else "tie"


def band(confidence: float) -> Band:
    return "low" if confidence < 50 else "medium" if confidence < 80 else "high"


def as_shown(winner: Winner, order: Order) -> Winner:
    """Turn the user's letter into the one that the judge saw in `order`, or back."""
    return winner_by(SIGN[winner] * (1 if order == "AB" else -1))


def sample_of(vote: Vote, order: Order) -> Sample:
    """Put a vote that was given in `order` into the user's letters."""
    text = _turned(vote.explanation, order)
    swapped = not _can_be_turned(vote.explanation, order)
    return Sample(as_shown(vote.side, order), _tidy(vote.confidence), text, order, swapped=swapped)


def in_users_letters(reason: str, order: Order) -> str:
    """Turn a reason that says "Response A" and "Response B", as a small model's does."""
    marked = re.sub(r"\b([Rr]esponse )([AB])\b", r"\1[[\2]]", reason)
    return _turned(marked, order)


def _turned(text: str, order: Order) -> str:
    """Put a reason into the user's letters, or else start it with a warning that they are not."""
    if not _can_be_turned(text, order):
        return _SWAPPED_LETTERS + _MARK.sub(r"\1", text)
    letters = dict(zip("AB", order, strict=True))
    return _MARK.sub(lambda mark: letters[mark[1]], text)


def _can_be_turned(text: str, order: Order) -> bool:
    # Only marks are safe to turn: a bare letter may be a side, or the "B" of "Plan B".
    unmarked = _LETTER_AS_A_NAME if _MARK.search(text) else r"\b[AB]\b"
    return order == "AB" or not re.search(unmarked, text)


def combine_votes(samples: list[Sample]) -> Preference:
    """Combine the samples of one pair. Raises CallError if an order that was tried has no vote."""
    by_order = {
        sample.order: [s for s in samples if s.order == sample.order and s.winner]
        for sample in samples
    }
    for order, votes in by_order.items():
        if not votes:
            raise CallError(next(s.error or "" for s in samples if s.order == order))

    def order_means(value: Callable[[Sample], float]) -> list[float]:
        return [_mean([value(vote) for vote in votes]) for votes in by_order.values()]

    scores = order_means(lambda vote: SIGN[vote.winner] * vote.confidence)
    if min(scores) < 0 < max(scores):
        score, reasoning = (
            0.0,
            "The two orders disagreed: the judge changed sides when the responses changed places.",
        )
    else:
        score = _tidy(_mean(scores))
        reasoning = _reasoning(samples, winner_by(score))
    tie_votes = _mean(order_means(lambda vote: vote.confidence * (vote.winner == "tie")))
    return Preference(
        winner_by(score), _tidy(abs(score) or tie_votes), _tidy(score), reasoning, samples
    )


def combine_odds(log_odds_for_a: dict[Order, float]) -> Preference:
    """Combine each order's log-odds. They are averaged first, as probabilities saturate."""

    def scored(log_odds: float) -> tuple[Winner, float]:
        score = round(100 * math.tanh(log_odds / 2), 2)
        return winner_by(score if abs(score) > _TIE_ZONE else 0), score

    samples = []
    for order, log_odds in log_odds_for_a.items():
        side, score = scored(log_odds)
        samples.append(Sample(side, abs(score), f"Log-odds for A: {log_odds:+.2f}.", order))
    winner, score = scored(_mean(list(log_odds_for_a.values())))
    is_split = winner == "tie" and orders_disagree(samples)
    reasoning = "The two orders disagreed." if is_split else ""
    return Preference(winner, abs(score), score, reasoning, sorted(samples, key=lambda s: s.order))


def in_both_orders(pairs: Sequence[Sequence[Sample]]) -> list[Sequence[Sample]]:
    """Give a pair that one order settled the same vote in the other, if other pairs had both.

    Otherwise the bias for a position would be measured only on the pairs that show it most.
    """
    if not any(len(samples) > 1 for samples in pairs):
        return list(pairs)
    return [
        [msgspec.structs.replace(samples[0], order=order) for order in get_args(Order)]
        if len(samples) == 1
        else samples
        for samples in pairs
    ]


def orders_disagree(samples: Sequence[Sample]) -> bool | None:
    """Say whether the two orders favoured different sides. None unless both voted."""
    scores: dict[Order, float] = {}
    for sample in samples:
        if sample.winner:
            scores[sample.order] = (
                scores.get(sample.order, 0) + SIGN[sample.winner] * sample.confidence
            )
    return scores["AB"] * scores["BA"] < 0 if len(scores) == 2 else None


def _reasoning(samples: list[Sample], winner: Winner) -> str:
    agreeing = [sample for sample in samples if sample.winner == winner and sample.reasoning]
    clear = [sample for sample in agreeing if not sample.swapped]
    if clear:
        return max(clear, key=lambda sample: (sample.order == "AB", sample.confidence)).reasoning
    if winner == "tie":
        return "The judge preferred neither response overall."
    return f"The judge preferred {winner}. Its own words are in the samples."


def winner_by(score: float) -> Winner:
    """Name the winner of a score or a lead that is positive for A."""
    return "A" if score > 0 else "B" if score < 0 else "tie"


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def _tidy(number: float) -> float:
    """Round off float noise, which could move a score across a threshold."""
    rounded = round(float(number), 6)
    return int(rounded) if rounded.is_integer() else rounded
