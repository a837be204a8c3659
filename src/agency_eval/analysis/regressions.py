"""Which inputs B passes less often than A, and whether chance could explain them."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from agency_eval.analysis import evidence
from agency_eval.analysis.evidence import FINISHING, FIRST_CHECK, Evidence
from agency_eval.analysis.measurements import Experiment, MeasuredInput, Rules
from agency_eval.analysis.reshuffling import Reshuffling
from agency_eval.core.json_text import Stored

MOST_FOLLOW_UPS = 19
SHARE_OF_ALPHA = 0.5
"""What the evidence of single inputs may take. The findings get the rest."""
# With a fixed number of trials, the part of that which goes to the strongest input by itself.
_SHARE_FOR_ONE_INPUT = 0.25
# As much as one pass of A against one failure of B.
_CLEAR_EVIDENCE = 3
_SUSPECTS_FOR_ONE_NOISY_INPUT = 3


class Regression(Stored):
    """B failed where A succeeded, or a check did. `check` is None for the agent itself."""

    input_id: str
    check: str | None
    detail: str
    confirmed: bool = False
    """False while it is only a suspect, which chance could explain."""

    def __str__(self) -> str:
        return f"{self.check or 'B failed'}: {self.detail}"


class Suspect(Stored, kw_only=True):
    """An input that B may pass less often than A, with the counts of all its trials."""

    input_id: str
    check: str | None = None
    """Set if the counts are of one check, as the input as a whole shows less."""
    counts_finishing: bool = False
    """Whether the counts are of finishing, for the same reason."""
    passed: tuple[int, int]
    trials: tuple[int, int]
    """These two are A's and B's."""
    evidence: float
    confirmed: bool
    """Whether it is a regression, which chance doesn't explain."""

    def __str__(self) -> str:
        verb = "finished" if self.counts_finishing else "passed"
        a, b = (f"{n:,} of {of:,}" for n, of in zip(self.passed, self.trials, strict=True))
        return f"A {verb} {a}, B {b}" + (f" ({self.check})" if self.check else "")


class Harm(msgspec.Struct, kw_only=True):
    """What the evidence of single inputs comes to."""

    suspects: list[Suspect] = []
    """The strongest is first."""
    rule: Literal["beyond chance", "over the allowance"] | None = None
    """The rule by which they make B worse, if they do."""
    counted: list[Suspect] = []
    """Those that the rule rests on."""
    unsettled: list[Suspect] = []
    """Those that need more trials before a gate may pass."""
    spent: float = 0
    """The chance that this would call an unchanged agent worse."""


Weighed = Sequence[tuple[MeasuredInput, Evidence]]


def weigh_inputs(inputs: Sequence[MeasuredInput]) -> Weighed:
    """Put each input that both sides have beside its evidence."""
    return [(item, evidence.evidence_of(item)) for item in inputs if not item.is_new]


def find_harm(
    weighed: Weighed, rules: Rules, experiment: Experiment, *, is_final: bool = True
) -> Harm:
    """List the suspects, and say whether they make B worse. Unless `is_final`, more may be run."""
    everything = [found for _, found in weighed]
    test = _test_as_it_went if experiment.follows_up else _test_by_reshuffling
    is_beyond_chance, standing_out, spent = test(everything, rules.alpha)
    # An allowance is a limit on regressions, so they are named even where they are too few.
    named = standing_out if is_beyond_chance or rules.allow_regressions is not None else set()
    if is_final and _is_steady(everything, experiment):
        named |= {found for found in everything if found.is_broken}

    suspects = _suspects(weighed, named)
    harm = Harm(suspects=[suspect for suspect, _ in suspects], spent=spent)
    harm.unsettled = _unsettled(weighed, harm.suspects, rules, experiment)
    regressions = [suspect for suspect in harm.suspects if suspect.confirmed]
    if rules.allow_regressions is not None:
        _apply_allowance(harm, suspects, rules.allow_regressions, experiment)
    elif regressions or (is_beyond_chance and harm.suspects):
        harm.rule, harm.counted = "beyond chance", regressions or harm.suspects
    return harm


def describe_suspects(weighed: Weighed, harm: Harm) -> list[Regression]:
    """List what failed on each suspect: the agent itself, or some of its checks."""
    by_id = {item.input_id: (item, found) for item, found in weighed if found.is_suspect}
    regressions = []
    for suspect in harm.suspects:
        item, found = by_id[suspect.input_id]
        for check, detail in _what_failed(item, found).items():
            regressions.append(Regression(item.input_id, check, detail, suspect.confirmed))
    return regressions


def _suspects(weighed: Weighed, named: set[Evidence]) -> list[tuple[Suspect, Evidence]]:
    suspects = [(item, found) for item, found in weighed if found.is_suspect]
    suspects.sort(key=lambda pair: (-pair[1].value, pair[0].input_id))
    return [(_suspect(item, found, found in named), found) for item, found in suspects]


def _apply_allowance(
    harm: Harm, suspects: list[tuple[Suspect, Evidence]], allowed: int, experiment: Experiment
) -> None:
    """Count the regressions, and where there are no follow-ups, every input that is broken."""
    counted = [
        suspect
        for suspect, found in suspects
        if suspect.confirmed or (found.is_broken and not experiment.follows_up)
    ]
    harm.spent = 0
    if len(counted) > allowed:
        harm.rule, harm.counted = "over the allowance", counted


def _unsettled(
    weighed: Weighed, suspects: list[Suspect], rules: Rules, experiment: Experiment
) -> list[Suspect]:
    """Return the suspects that need more trials before a gate may pass."""
    if experiment.follows_up:
        wanting = {item.input_id for item, found in weighed if _lacks_follow_ups(item, found)}
    elif rules.allow_regressions is None:
        wanting = _clear_suspects_beyond_noise(weighed)
    else:
        wanting = set()
    return [each for each in suspects if each.input_id in wanting and not each.confirmed]


_Test = tuple[bool, set[Evidence], float]
"""Whether the evidence is beyond chance, which inputs stand out alone, and the alpha it takes."""


def _test_as_it_went(inputs: Sequence[Evidence], alpha: float) -> _Test:
    level, least = SHARE_OF_ALPHA * alpha, evidence.least_to_name(inputs, alpha)
    standing_out = {found for found in inputs if found.value >= least}
    return evidence.pooled(inputs) * level >= 1, standing_out, level


def _test_by_reshuffling(inputs: Sequence[Evidence], alpha: float) -> _Test:
    level, reshuffling = SHARE_OF_ALPHA * alpha, Reshuffling(inputs)
    is_beyond_chance = (
        reshuffling.chance_of_strongest <= _SHARE_FOR_ONE_INPUT * level
        or reshuffling.chance_of_total <= (1 - _SHARE_FOR_ONE_INPUT) * level
    )
    suspects = {found for found in inputs if found.is_suspect}
    standing_out = {found for found in suspects if reshuffling.chance_of(found) <= alpha}
    # A test that no deal could have passed takes no share, as in Tarone's rule.
    spent = level if reshuffling.least_chance <= level else 0
    return is_beyond_chance, standing_out, spent


def _is_steady(inputs: Sequence[Evidence], experiment: Experiment) -> bool:
    """Say whether every suspect had the trials to show that the agent is flaky, and it never was.

    With follow-ups, the other inputs are not repeated, so the suspects need more.
    """
    criteria = [counts for found in set(inputs) for counts in found.criteria]
    for counts in criteria:
        fewer, more = sorted((counts.trials_a, counts.trials_b))
        has_enough = fewer >= 4 if experiment.follows_up else more >= 2
        if counts.has_varied or (counts.is_suspicious and not has_enough):
            return False
    return True


def _lacks_follow_ups(item: MeasuredInput, found: Evidence) -> bool:
    # A follow-up counts only if it gave a result, which it doesn't where the judge failed.
    return found.is_suspect and any(
        min(counts.trials_a, counts.trials_b) < len(item.b) + MOST_FOLLOW_UPS
        for counts in found.criteria
        if counts.is_suspicious
    )


def _clear_suspects_beyond_noise(weighed: Weighed) -> set[str]:
    """Return the clear suspects, unless enough other inputs varied or were mended."""
    clear, noisy = set(), 0
    for item, found in weighed:
        if found.is_suspect and found.strongest > _CLEAR_EVIDENCE:
            clear.add(item.input_id)
        elif any(counts.has_varied or counts.is_mended for counts in found.criteria):
            noisy += 1
    return clear if len(clear) > _SUSPECTS_FOR_ONE_NOISY_INPUT * noisy else set()


def _suspect(item: MeasuredInput, found: Evidence, is_regression: bool) -> Suspect:
    suspicious = [index for index, counts in enumerate(found.criteria) if counts.is_suspicious]
    # Of equally strong ones this is the first, so the input as a whole before any part.
    shown = max(suspicious, key=lambda index: found.criteria[index].evidence)
    counts = found.criteria[shown]
    return Suspect(
        input_id=item.input_id,
        check=item.b[0].checks[shown - FIRST_CHECK].check if shown >= FIRST_CHECK else None,
        counts_finishing=shown == FINISHING,
        passed=(counts.passed_a, counts.passed_b),
        trials=(counts.trials_a, counts.trials_b),
        evidence=float(f"{found.value:.3g}"),
        confirmed=is_regression,
    )


def _what_failed(item: MeasuredInput, found: Evidence) -> dict[str | None, str]:
    """Return the detail of B's first failure of each criterion that is to blame."""
    failures: dict[int, tuple[str | None, str]] = {}
    for trial in item.all_trials()[1]:
        if trial.status == "failed":  # Its checks fail only because it did.
            failures.setdefault(FINISHING, (None, trial.error or ""))
            continue
        for index, result in enumerate(trial.checks, FIRST_CHECK):
            if result.status in ("failed", "unknown"):
                failures.setdefault(index, (result.check, result.detail))
    to_blame = [index for index in sorted(failures) if found.criteria[index].is_suspicious]
    # Where B fails now one check and now another, no one of them is suspicious.
    return dict(failures[index] for index in to_blame or sorted(failures))
