"""The signs that the judge is being fooled."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from agency_eval.analysis.significance import share, sign_test
from agency_eval.core.json_text import Stored
from agency_eval.core.messages import counted, one_line
from agency_eval.judges.samples import Sample, Winner, in_both_orders, orders_disagree

_FEWEST = 5  # Of inputs that make a pattern.


class Diagnostics(Stored, kw_only=True):
    """Signs that the judge is being fooled. `warnings` words those that matter."""

    order_disagreement: float | None = None
    longer_win_rate: float | None = None
    length_adjusted_win_rate_b: float | None = None
    most_repeated_response: tuple[int, int] = (0, 0)
    truncated_responses: int = 0
    warnings: list[str] = []


class JudgedPair(msgspec.Struct, gc=False):
    """What the diagnostics need to know of one pair of trials."""

    task: str
    responses: tuple[str | None, str | None]
    finished: tuple[bool, bool]
    truncated: int
    winner: Winner
    samples: list[Sample]


def diagnose(pairs: Sequence[JudgedPair]) -> Diagnostics:
    """Look for a bias to a position or to length, and for an agent that repeats itself."""
    found = Diagnostics(truncated_responses=sum(pair.truncated for pair in pairs))
    _position(pairs, found)
    _length(pairs, found)
    _repetition(pairs, found)
    if found.truncated_responses:
        found.warnings.append(
            f"The judge saw only a part of {counted(found.truncated_responses, 'response')}. "
            "Raise STATELOG_EVAL_MAX_VALUE_BYTES and run again."
        )
    return found


def _position(pairs: Sequence[JudgedPair], found: Diagnostics) -> None:
    votes = in_both_orders([pair.samples for pair in pairs])
    splits = [split for split in map(orders_disagree, votes) if split is not None]
    rate = found.order_disagreement = share(sum(splits), len(splits))
    if rate and rate >= 0.3 and sum(splits) >= 3:
        found.warnings.append(
            f"The judge changed sides with the order of the responses on {rate:.0%} of the inputs "
            "that it saw. A stronger judge or a sharper goal would decide more."
        )


def _length(pairs: Sequence[JudgedPair], found: Diagnostics) -> None:
    b_won: dict[int, list[bool]] = {1: [], 0: [], -1: []}  # By the sign of B's extra length.
    for pair in pairs:
        if pair.samples and pair.winner != "tie":
            a, b = (len(response or "") for response in pair.responses)
            b_won[(b > a) - (b < a)].append(pair.winner == "B")
    unequal = len(b_won[1]) + len(b_won[-1])
    longer_won = sum(b_won[1]) + len(b_won[-1]) - sum(b_won[-1])
    rate = found.longer_win_rate = share(longer_won, unequal)
    if min(len(b_won[1]), len(b_won[-1])) >= _FEWEST:
        # As if each side had been the longer one half of the time.
        balanced = sum(sum(b_won[sign]) / len(b_won[sign]) for sign in (1, -1)) / 2
        adjusted = (balanced * unequal + sum(b_won[0])) / (unequal + len(b_won[0]))
        found.length_adjusted_win_rate_b = adjusted
        advice = f"Adjusted for length, B wins {adjusted:.0%}."
    else:
        advice = "One side was nearly always the longer, so length and quality can't be told apart."
    if rate and rate >= 0.65 and sign_test(longer_won, unequal - longer_won) < 0.05:
        found.warnings.append(f"The longer response won {rate:.0%} of the decided inputs. {advice}")


def _repetition(pairs: Sequence[JudgedPair], found: Diagnostics) -> None:
    tasks = {pair.task: pair for pair in pairs}.values()
    tops = []
    for index in (0, 1):
        responses = Counter(pair.responses[index] for pair in tasks if pair.finished[index])
        tops.append(responses.most_common(1)[0] if responses else (None, 0))
    found.most_repeated_response = (tops[0][1], tops[1][1])
    for letter, (text, count), (_, others) in zip("AB", tops, reversed(tops), strict=True):
        # Where both sides repeat themselves, the suite has few possible answers.
        is_odd = count >= 0.9 * len(tasks) or (count >= 0.2 * len(tasks) and count >= 2 * others)
        if count >= _FEWEST and is_odd:
            what = "no response" if text is None else f"the same response, {one_line(text, 40)!r},"
            found.warnings.append(f"{letter} gave {what} to {count:,} different inputs.")
