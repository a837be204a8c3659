"""Signs that the judge is being fooled, and what each side cost."""

from collections import Counter
from collections.abc import Sequence

from agency_eval.core.messages import counted, one_line
from agency_eval.judging.answers import Answer
from agency_eval.judging.samples import orders_disagree
from agency_eval.judging.verdicts import Diagnostics, InputVerdict, RunTotals
from agency_eval.runs.reading import Run
from agency_eval.stats.significance import sign_test
from agency_eval.stats.summaries import share

_FEWEST = 5  # Of inputs that make a pattern.


def diagnose(verdicts: Sequence[InputVerdict], confidence_threshold: int) -> Diagnostics:
    found = Diagnostics()
    _position(verdicts, found)
    _length(verdicts, confidence_threshold, found)
    _repetition(verdicts, found)
    found.truncated_responses = sum(side.truncated is True for v in verdicts for side in v.inputs)
    if found.truncated_responses:
        found.warnings.append(
            f"The judge saw only the start of {counted(found.truncated_responses, 'response')}. "
            "Raise STATELOG_EVAL_MAX_VALUE_BYTES and run again."
        )
    return found


def _position(verdicts: Sequence[InputVerdict], found: Diagnostics) -> None:
    splits = [split for v in verdicts if (split := orders_disagree(v.samples)) is not None]
    rate = found.order_disagreement = share(sum(splits), len(splits))
    if rate and rate >= 0.3 and sum(splits) >= 3:
        found.warnings.append(
            f"The judge changed sides with the order of the responses on {rate:.0%} of the inputs "
            "that it saw. A stronger judge or a sharper goal would decide more."
        )


def _length(verdicts: Sequence[InputVerdict], threshold: int, found: Diagnostics) -> None:
    b_won: dict[int, list[bool]] = {1: [], 0: [], -1: []}  # By the sign of B's extra length.
    for verdict in verdicts:
        if verdict.samples and (winner := verdict.counted_as(threshold)) != "tie":
            a, b = (len(side.response or "") for side in verdict.inputs)
            b_won[(b > a) - (b < a)].append(winner == "B")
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


def _repetition(verdicts: Sequence[InputVerdict], found: Diagnostics) -> None:
    tasks = {verdict.task or verdict.input_id: verdict for verdict in verdicts}.values()
    tops = []
    for index in (0, 1):
        sides = (verdict.inputs[index] for verdict in tasks)
        responses = Counter(side.response for side in sides if side.status == "ok")
        tops.append(responses.most_common(1)[0] if responses else (None, 0))
    found.most_repeated_response = (tops[0][1], tops[1][1])
    for letter, (text, count), (_, others) in zip("AB", tops, reversed(tops), strict=True):
        # Where both sides repeat themselves, the suite has few possible answers.
        is_odd = count >= 0.9 * len(tasks) or (count >= 0.2 * len(tasks) and count >= 2 * others)
        if count >= _FEWEST and is_odd:
            what = "no response" if text is None else f"the same response, {one_line(text, 40)!r},"
            found.warnings.append(f"{letter} gave {what} to {count:,} different inputs.")


def totals(run: Run, answers: Sequence[Answer]) -> RunTotals:
    def total(amounts: list[float | None]) -> float | None:
        return None if not amounts or None in amounts else sum(a or 0 for a in amounts)

    checks = [result for answer in answers for result in answer.side.checks or ()]
    return RunTotals(
        path=run.path,
        name=run.name,
        inputs=len(answers),
        failures=sum(answer.side.status == "failed" for answer in answers),
        checks=len(checks),
        checks_passed=sum(result.status == "passed" for result in checks),
        cost_usd=total([answer.cost_usd for answer in answers if answer.llm_calls]),
        tokens=total([answer.tokens for answer in answers if answer.llm_calls]),
        tool_calls=sum(answer.tool_calls for answer in answers),
        duration_ms=total([answer.duration_ms for answer in answers if answer.side.path]),
    )
