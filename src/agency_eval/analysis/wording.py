"""The words of a decision."""

from collections.abc import Sequence

import msgspec
from msgspec import UNSET

from agency_eval.analysis.findings import Finding
from agency_eval.analysis.measurements import PASSED, PREFERENCE, Rules
from agency_eval.analysis.regressions import Breakage, Regression
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.messages import confidence_level, counted, figure, listed, one_line

_SHARES = {PREFERENCE: "the judge's preference", PASSED: "its pass rate"}


class Claim(msgspec.Struct):
    """One way in which B is better or worse, as a clause."""

    text: str
    is_overall: bool = False
    is_for_tag: bool = False


def headline(better: Sequence[Claim], worse: Sequence[Claim]) -> str:
    """Word a decision in which something is better, worse or both, by the first claim of each."""
    if not (better and worse):
        claim, verdict = (better[0], "better") if better else (worse[0], "worse")
        return f"B is {verdict}{' ' if claim.is_for_tag else ': '}{claim.text}."
    if worse[0].is_overall and not better[0].is_for_tag:
        return f"B is both better and worse: {better[0].text}, but {worse[0].text}."
    good = "overall" if better[0].is_overall else better[0].text
    bad = f"worse {worse[0].text}" if worse[0].is_for_tag else f"also worse: {worse[0].text}"
    return f"B is better {good}, but {bad}."


def no_difference(findings: Sequence[Finding], rules: Rules) -> str:
    """Word a decision in which nothing is better or worse, by what the suite could have missed."""
    ranges = [_range(finding, rules) for finding in findings[:3]]
    if len(ranges) > 1 or rules.labels or any(f.name not in _SHARES for f in findings):
        names = map(_measure, findings)
        ranges = [f"{text} in {name}" for text, name in zip(ranges, names, strict=False)]
    return "No difference found." + (f" B could be {', and '.join(ranges)}." if ranges else "")


def finding_clause(finding: Finding, rules: Rules) -> str:
    """Word an overall finding, with both sides' means and the interval of the change."""
    a, b = (amount(finding.name, mean) for mean in (finding.a, finding.b))
    spread = f"{change(finding)}, {confidence_level(rules.alpha)} interval {interval(finding)}"
    if finding.name == PASSED:
        return f"it passes {b} of trials, against {a} ({spread})"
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


def tag_claim(tag: str, finding: Finding) -> Claim:
    """Word a finding for one tag."""
    count_a, count_b = finding.trials
    a, b = round(finding.a * count_a), round(finding.b * count_b)
    if finding.name == PASSED:
        figures = f"{a:,} of {count_a:,} passed, now {b:,}"
        figures += "" if count_a == count_b else f" of {count_b:,}"
    elif finding.labels is not UNSET:
        shares = f"{amount(PREFERENCE, finding.b)}, and A on {amount(PREFERENCE, finding.a)}"
        figures = f"by {counted(finding.labels, 'label')}, people prefer it on {shares}"
    elif finding.name == PREFERENCE:
        figures = f"of {counted(count_a, 'pair')}, it won {b:,} and A won {a:,}"
    else:
        figures = f"{one_line(finding.name)} was {figure(finding.a)}, now {figure(finding.b)}"
    return Claim(f"on {one_line(tag, 60)} ({figures})", is_for_tag=True)


def certain_failures(breakage: Breakage) -> list[Claim]:
    """Word the failures that make B worse without a comparison."""
    claims = []
    if critical := breakage.critical:
        checks = list(dict.fromkeys(found.check or "" for found in critical))
        noun = "check" if len(checks) == 1 else "checks"
        claims.append(Claim(f"it failed the critical {noun} {listed(checks)} on {_ids(critical)}"))
    if crashes := breakage.new_crashes:
        noun = "input" if len(crashes) == 1 else "inputs"
        claims.append(Claim(f"it failed every trial of the new or edited {noun} {_ids(crashes)}"))
    return claims


def broken_inputs(breakage: Breakage, rules: Rules) -> list[Claim]:
    """Word the broken inputs, if they make B worse."""
    if breakage.rule is None:
        return []
    broken = breakage.broken
    names = listed([item.input_id for item in broken])
    what = names if len(broken) == 1 else f"{counted(len(broken), 'input')} ({names})"
    passes = min(len(item.all_trials()[0]) for item in broken)
    if breakage.rule == "over the allowance":
        why = f"and --allow-regressions is {rules.allow_regressions}"
    elif breakage.rule == "one trial":
        why = f"and mended {breakage.mended or 'none'}"
    else:
        times = "once" if passes == 1 else f"{passes} times of {passes}"
        why = f"which A passed {times} and B never"
    return [Claim(f"it broke {what}, {why}")]


def unconfirmed(breakage: Breakage) -> str:
    """Word the broken inputs that chance could explain, and how to settle the matter."""
    if breakage.unsettled:
        names = listed([item.input_id for item in breakage.unsettled])
        return f"Unconfirmed: {names} broke, but on too few trials to rule out chance."
    settled = {found.input_id for found in breakage.critical}
    broken = [item for item in breakage.broken if item.input_id not in settled]
    if breakage.are_confirmed or not broken:
        return ""
    trials = max(len(item.b) for item in broken)
    advice = f"run both sides with --trials {max(4, trials + 2)} to settle it"
    if breakage.rule == "one trial":
        return f"One trial can't tell a broken input from an unlucky one: {advice}."
    names = listed([item.input_id for item in broken])
    return f"Unconfirmed: {names} broke, but chance could explain that; {advice}."


def unseen(inputs: int, total: int) -> str:
    verb = "was" if inputs == 1 else "were"
    return f"{inputs:,} of {counted(total, 'input')} {verb} not fully run, measured or judged"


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


def _range(finding: Finding, rules: Rules) -> str:
    low, high = finding.interval
    if rules.metrics.get(finding.name) == "lower":
        low, high = -high, -low
    least, most = (_number(finding.name, abs(end)) for end in (low, high))
    unit = " points" if finding.name in _SHARES else ""
    if low <= 0 <= high:
        return f"up to {least}{unit} worse or {most}{unit} better"
    # Alone it would stand out, but not among all the tests that were made.
    return f"up to {most}{unit} better" if low > 0 else f"up to {least}{unit} worse"


def _ids(regressions: Sequence[Regression]) -> str:
    return listed(list(dict.fromkeys(found.input_id for found in regressions)))
