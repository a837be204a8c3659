"""The judge's wins alone: who won more, and the signs that it is being fooled."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from agency_eval.analysis import sequential
from agency_eval.analysis.measurements import MeasuredInput, Missing, Rules
from agency_eval.analysis.significance import exact_interval, share, sign_test
from agency_eval.core.json_text import Stored
from agency_eval.core.messages import counted, one_line
from agency_eval.judges.samples import Sample, Winner, in_both_orders, orders_disagree

_FEWEST = 5  # Of inputs that make a pattern.


class Conclusion(Stored):
    """The test of B's share of the decided inputs, taken by itself."""

    better: Literal["A", "B"] | None
    win_rate_b: float | None
    interval: tuple[float, float]
    p_value: float
    method: Literal["sign test", "sequential test"]


class Evidence(Stored):
    """What the conclusion rests on, with repeats of one task counted once."""

    alpha: float
    observations: int
    wins_a: int
    wins_b: int
    inputs_to_settle: int | None = None
    """Only verdicts of release 0.1 have a number here."""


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


def net_wins(inputs: Iterable[MeasuredInput]) -> dict[str, float]:
    """Return B's net share of the judged pairs of each observation, from -1 to 1."""
    judged: dict[str, list[float]] = {}
    for item in inputs:
        for value in item.preferences:
            if not isinstance(value, Missing):
                judged.setdefault(item.observation, []).append(value)
    return {observation: sum(values) / len(values) for observation, values in judged.items()}


def count_wins(inputs: Iterable[MeasuredInput], alpha: float) -> Evidence:
    """Count the observations that each side won."""
    nets = net_wins(inputs).values()
    return Evidence(alpha, len(nets), sum(net < 0 for net in nets), sum(net > 0 for net in nets))


def conclude_wins(wins_a: int, wins_b: int, rules: Rules) -> Conclusion:
    """Test a lead in wins. The interval leaves out one half exactly when a side is better."""
    alpha, decided = rules.alpha, wins_a + wins_b
    p_value, interval = sign_test(wins_a, wins_b), exact_interval(wins_b, decided, alpha)
    if rules.looks == "until the end":
        p_value = sequential.final_p_value(wins_a, wins_b, alpha)
    if rules.looks == "until stopped" or (rules.looks == "until the end" and p_value >= alpha):
        p_value = sequential.p_value(wins_a, wins_b)
        interval = sequential.interval(wins_a, wins_b, alpha)
    leader: Literal["A", "B"] = "A" if wins_a > wins_b else "B"
    return Conclusion(
        leader if p_value < alpha else None,
        share(wins_b, decided),
        interval,
        p_value,
        "sign test" if rules.looks == "once" else "sequential test",
    )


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
