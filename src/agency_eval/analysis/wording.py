"""The words of a decision."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import UNSET

from agency_eval.analysis.failures import Failures
from agency_eval.analysis.findings import Finding
from agency_eval.analysis.measurements import FINISHED, PASSED, PREFERENCE, Experiment, Rules
from agency_eval.analysis.regressions import Harm, Regression, Suspect
from agency_eval.analysis.suite_size import SMALL_CHANGE, SuiteSize
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.messages import confidence_level, counted, figure, listed, one_line

_SHARES = {
    PREFERENCE: "the judge's preference",
    PASSED: "its pass rate",
    FINISHED: "the share that finishes",
}
ONLY_THE_LOCAL_JUDGE = (
    "The gate rests only on the local judge's preference, which is often wrong. Add checks, or use "
    "a hosted --judge."
)


class Claim(msgspec.Struct):
    """One way in which B is better or worse, as a clause."""

    text: str
    kind: Literal["overall", "tag", "inputs", "failure"]
    finding: Finding | None = None


def headline(better: Sequence[Claim], worse: Sequence[Claim]) -> str:
    """Word a decision in which something is better, worse or both, by the first claim of each."""
    if not (better and worse):
        claim, verdict = (better[0], "better") if better else (worse[0], "worse")
        return f"B is {verdict}{' ' if claim.kind == 'tag' else ': '}{claim.text}."
    gain, loss = better[0], worse[0]
    if loss.kind == gain.kind == "overall":
        return f"B is both better and worse: {gain.text}, but {loss.text}."
    good = "overall" if gain.kind == "overall" else gain.text
    bad = f"worse {loss.text}" if loss.kind == "tag" else f"also worse: {loss.text}"
    return f"B is better {good}, but {bad}."


def no_difference(findings: Sequence[Finding], experiment: Experiment) -> str:
    """Word a decision in which nothing is better or worse, by what the suite could have missed."""
    if not findings:
        return "No difference found."
    shown = findings[:3]
    is_plain = len(shown) == 1 and shown[0].name in (PREFERENCE, PASSED) and not experiment.labels
    ranges = [
        _range(finding, experiment) + ("" if is_plain else f" in {_measure(finding)}")
        for finding in shown
    ]
    return f"No difference found. B could be {', and '.join(ranges)}."


def sameness(differences: Sequence[str]) -> str:
    """Say that the sides did the same, and what differs between them all the same."""
    opening = "Both sides did exactly the same on every input"
    if not differences:
        return f"{opening}."
    return f"{opening}, so no input shows the difference in {listed(differences, 5)}."


def what_would_settle(size: SuiteSize) -> str:
    """Say how large a suite would show a small change."""
    trials = f", or {size.trials} trials of these" if size.trials else ""
    points = f"{100 * SMALL_CHANGE:g} points"
    return f"Showing a change of {points} would take about {counted(size.inputs, 'input')}{trials}."


def early_stop(inputs: int, experiment: Experiment) -> str | None:
    """Say what stopping early skipped, if anything. `inputs` counts those that were run."""
    if count := experiment.inputs_not_run:
        skipped = f"{count:,} of {counted(inputs + count, 'input')}"
        return f"Stopped early, without running {skipped}."
    if count := experiment.inputs_not_judged:
        return f"Stopped early, without judging {count:,} of {counted(inputs, 'input')}."
    return None


def finding_clause(finding: Finding, rules: Rules) -> str:
    """Word an overall finding, with both sides' means and the interval of the change."""
    a, b = (amount(finding.name, mean) for mean in (finding.a, finding.b))
    spread = f"{change(finding)}, {confidence_level(rules.alpha)} interval {interval(finding)}"
    if finding.name in (PASSED, FINISHED):
        verb = "passes" if finding.name == PASSED else "finishes"
        return f"it {verb} {b} of trials, against {a} ({spread})"
    if finding.labels is not UNSET:
        basis = counted(finding.labels, "label")
        return f"by {basis}, people prefer it on {b} of the pairs, and A on {a} ({spread})"
    if finding.name == PREFERENCE:
        return f"it wins {b} of the judged pairs, and A wins {a} ({spread})"
    if finding.name not in RESOURCES:
        return f"its {one_line(finding.name)} is {b}, against {a} ({spread})"
    return (
        f"its {RESOURCES[finding.name].label} rose from {a} to {b} a trial, which is more than "
        f"the {rules.max_increase[finding.name]:g}% allowed"
    )


def tag_clause(tag: str, finding: Finding) -> str:
    """Word a finding for one tag."""
    count_a, count_b = finding.trials
    a, b = round(finding.a * count_a), round(finding.b * count_b)
    if finding.name in (PASSED, FINISHED):
        figures = f"{a:,} of {count_a:,} {finding.name}, now {b:,}"
        figures += "" if count_a == count_b else f" of {count_b:,}"
    elif finding.labels is not UNSET:
        shares = f"{amount(PREFERENCE, finding.b)}, and A on {amount(PREFERENCE, finding.a)}"
        figures = f"by {counted(finding.labels, 'label')}, people prefer it on {shares}"
    elif finding.name == PREFERENCE:
        figures = f"of {counted(count_a, 'pair')}, it won {b:,} and A won {a:,}"
    else:
        figures = f"{one_line(finding.name)} was {figure(finding.a)}, now {figure(finding.b)}"
    return f"on {one_line(tag, 60)} ({figures})"


def plain_failures(failures: Failures) -> list[Claim]:
    """Word the failures that make B worse without a comparison."""
    claims = []
    if critical := failures.critical:
        checks = list(dict.fromkeys(found.check or "" for found in critical))
        noun = "check" if len(checks) == 1 else "checks"
        text = f"it failed the critical {noun} {listed(checks)} on {_ids(critical)}"
        if failures.critical_on_a:
            text += f", as A did too on {_ids(failures.critical_on_a)}"
        claims.append(Claim(text, "failure"))
    if new := failures.new_inputs:
        noun = "input" if len(new) == 1 else "inputs"
        text = f"it failed every trial of the new or edited {noun} {_ids(new)}"
        claims.append(Claim(text, "failure"))
    return claims


def harm_claims(harm: Harm, rules: Rules) -> list[Claim]:
    """Word the regressions, or the suspects together, if they make B worse."""
    suspects = harm.counted
    if harm.rule is None:
        return []
    if harm.rule == "over the allowance":
        text = f"it broke {_named(suspects)}, and --allow-regressions is {rules.allow_regressions}"
    elif suspects[0].confirmed:
        text = f"it broke {_named(suspects)}, which {_tally(suspects)}"
    else:
        together = " taken together" if len(suspects) > 1 else ""
        text = f"it falls behind on {_named(suspects)}{together}, which {_tally(suspects)}"
    return [Claim(text, "inputs")]


def unsettled_clause(harm: Harm, experiment: Experiment) -> str:
    """Word the suspects that have had too few trials, and how to settle the matter."""
    suspects = harm.unsettled
    clause = f"B may have broken {_named(suspects)}, which {_tally(suspects)}"
    if experiment.follows_up:
        return f"{clause}, and the follow-ups were not finished"
    return f"{clause}; {_advice(suspects)}"


def suspects_sentence(harm: Harm, experiment: Experiment) -> str:
    """Word the suspects that don't make B worse."""
    if regressions := [suspect for suspect in harm.suspects if suspect.confirmed]:
        return f"Within --allow-regressions, it broke {_named(regressions)}."
    names = listed([suspect.input_id for suspect in harm.suspects])
    sentence = f"It fell behind on {names}, but chance could explain that"
    return f"{sentence}." if experiment.follows_up else f"{sentence}; {_advice(harm.suspects)}."


def _advice(suspects: Sequence[Suspect]) -> str:
    trials = max(max(suspect.trials) for suspect in suspects)
    return f"use compare, or run both sides with --trials {max(4, 2 * trials)}, to settle it"


def _named(suspects: Sequence[Suspect]) -> str:
    """Name some suspects, and the checks that their counts are of."""
    names = listed([suspect.input_id for suspect in suspects])
    if len(suspects) > 1:
        names = f"{counted(len(suspects), 'input')} ({names})"
    checks = list(dict.fromkeys(suspect.check for suspect in suspects if suspect.check))
    if not checks:
        return names
    if all(suspect.check for suspect in suspects):
        return f"the {'check' if len(checks) == 1 else 'checks'} {listed(checks)} on {names}"
    return f"{names} or a check of theirs"


def _tally(suspects: Sequence[Suspect]) -> str:
    """Add up the counts of some suspects."""
    passed_a, passed_b = (sum(suspect.passed[side] for suspect in suspects) for side in (0, 1))
    trials_a, trials_b = (sum(suspect.trials[side] for suspect in suspects) for side in (0, 1))
    verb = "finished" if all(suspect.counts_finishing for suspect in suspects) else "passed"
    of_a = _times(passed_a) + ("" if trials_a == 1 else f" of {trials_a:,}")
    of_b = _times(passed_b) + ("" if trials_b == trials_a or not passed_b else f" of {trials_b:,}")
    return f"A {verb} {of_a} and B {of_b}"


def _times(count: int) -> str:
    return {0: "never", 1: "once"}.get(count, f"{count:,} times")


def skips(skipped: int, offered: int) -> str:
    verb = "was" if skipped == 1 else "were"
    return f"{skipped:,} of {counted(offered, 'pair')} to label {verb} skipped"


def possible_loss(finding: Finding, tolerance: float) -> str:
    return (
        f"B could be {-100 * finding.interval[0]:.3g} points worse in {_measure(finding)}, "
        f"which is more than the tolerance of {tolerance:g}"
    )


def amount(name: str, value: float) -> str:
    """Format a mean of the measure `name`."""
    if name in _SHARES:
        # A share that rounds to none or all must not seem to be so.
        return f"{value:.1%}" if 0 < min(value, 1 - value) < 0.005 else f"{value:.0%}"
    return RESOURCES[name].show(value) if name in RESOURCES else figure(value)


def change(finding: Finding) -> str:
    """Format a finding's change, with its sign and its unit."""
    number = _number(finding.name, finding.change)
    unit = "" if finding.name not in _SHARES else " point" if number in ("1", "-1") else " points"
    return f"{'+' if finding.change > 0 and not _is_nought(number) else ''}{number}{unit}"


def interval(finding: Finding) -> str:
    """Format a finding's interval."""
    return " to ".join(_number(finding.name, end) for end in finding.interval)


def _measure(finding: Finding) -> str:
    if finding.labels is not UNSET:
        return "the people's preference"
    return _SHARES.get(finding.name) or one_line(finding.name)


def _number(name: str, difference: float) -> str:
    size = abs(difference)
    if name in _SHARES:
        text = f"{100 * size:.1f}" if 0 < size < 0.0095 else f"{100 * size:.0f}"
    else:
        text = amount(name, size)
    return f"-{text}" if difference < 0 and not _is_nought(text) else text


def _is_nought(text: str) -> bool:
    return set(text).isdisjoint("123456789")


def _range(finding: Finding, experiment: Experiment) -> str:
    low, high = finding.interval
    if experiment.metrics.get(finding.name) == "lower":
        low, high = -high, -low
    least, most = (_number(finding.name, abs(end)) for end in (low, high))
    unit = " points" if finding.name in _SHARES else ""
    if low <= 0 <= high:
        return f"up to {least}{unit} worse or {most}{unit} better"
    # Alone it would stand out, but not among all the tests that were made.
    return f"up to {most}{unit} better" if low > 0 else f"up to {least}{unit} worse"


def _ids(regressions: Sequence[Regression]) -> str:
    return listed(list(dict.fromkeys(found.input_id for found in regressions)))
