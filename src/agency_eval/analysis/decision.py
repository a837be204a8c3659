"""From measurements to the decision and the gate. docs/decisions.md gives the rules."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from agency_eval.analysis import labelling, people, wording
from agency_eval.analysis.claims import Claims
from agency_eval.analysis.findings import Finding, TagFindings
from agency_eval.analysis.gaps import Doubts, find_doubts
from agency_eval.analysis.gate import Gate, apply_gate, rests_on_the_judge
from agency_eval.analysis.measurements import (
    FINISHED,
    PREFERENCE,
    Experiment,
    MeasuredInput,
    Rules,
)
from agency_eval.analysis.regressions import Regression, Suspect, describe_suspects
from agency_eval.analysis.suite_size import size_to_settle
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.json_text import Stored
from agency_eval.core.messages import counted

Outcome = Literal["better", "worse", "mixed", "unclear"]


class Decision(Stored):
    """What follows from all the findings. `text` is the line that every output leads with."""

    outcome: Outcome
    reasons: list[str]
    text: str = ""


class Analysis(msgspec.Struct, kw_only=True):
    """All that follows from the measurements of two runs."""

    decision: Decision
    measures: list[Finding]
    by_tag: list[TagFindings]
    regressions: list[Regression]
    suspects: list[Suspect]
    gate: Gate | None
    is_complete: bool
    """Whether everything that decides was seen, and each follow-up that was needed was run."""
    judge_weight: float
    """With labels, how far the judge's verdicts count in the people's preference."""


def analyse(
    inputs: Sequence[MeasuredInput], rules: Rules, experiment: Experiment | None = None
) -> Analysis:
    """Find every measure's change, decide, and apply the gate. It reads and calls nothing.

    Example:
        analyse(verdict.measurements, verdict.rules, verdict.experiment).decision.outcome
    """
    experiment = experiment or Experiment()
    if experiment.labels:
        claims, doubts = _weigh_with_labels(inputs, rules, experiment)
    else:
        claims, doubts = Claims(inputs, rules, experiment), find_doubts(inputs, rules, experiment)
    lacks_follow_ups = experiment.follows_up and claims.harm.unsettled and not claims.worse
    decision, gate = _decision(claims, doubts), apply_gate(claims, doubts)
    if gate and experiment.has_local_judge and rests_on_the_judge(gate, claims):
        decision.text += f" {wording.ONLY_THE_LOCAL_JUDGE}"
    return Analysis(
        decision=decision,
        measures=list(filter(_says_something, claims.measures)),
        by_tag=[
            replace(tagged, measures=list(filter(_says_something, tagged.measures)))
            for tagged in claims.by_tag
        ],
        regressions=_regressions(claims),
        suspects=claims.harm.suspects,
        gate=gate,
        is_complete=not (doubts.incomplete or lacks_follow_ups),
        judge_weight=claims.findings.judge_weight,
    )


def headline_so_far(inputs: Sequence[MeasuredInput], rules: Rules, experiment: Experiment) -> str:
    """Word what a job that is still under way has found."""
    claims = Claims(inputs, rules, experiment)
    if claims.better or claims.worse:
        return wording.headline(claims.better, claims.worse)
    suspects = len(claims.harm.suspects)
    return "No difference found." + (f" {counted(suspects, 'suspect')}." if suspects else "")


def _weigh_with_labels(
    inputs: Sequence[MeasuredInput], rules: Rules, experiment: Experiment
) -> tuple[Claims, Doubts]:
    by_judge = Claims(inputs, rules, replace(experiment, labels=None))
    counts = labelling.count_labels(inputs)
    picked = labelling.sign_of_picking(inputs) if experiment.labels == "unverified" else None

    # Labels correct a judge's bias, so that is no reason to leave their preference out.
    not_compared = dict(experiment.not_compared)
    not_compared.pop(PREFERENCE, None)
    if picked:
        not_compared[PREFERENCE] = picked
    experiment = replace(experiment, not_compared=not_compared)
    inputs = list(map(people.for_people, inputs))
    claims, doubts = Claims(inputs, rules, experiment), find_doubts(inputs, rules, experiment)

    if counts.skipped:
        skips = wording.skips(counts.skipped, counts.skipped + counts.labelled)
        doubts.incomplete = f"{doubts.incomplete}, and {skips}" if doubts.incomplete else skips
    doubts.untested = doubts.untested or picked
    about_labels = picked or labelling.too_few(counts)
    if not (about_labels or claims.worse):
        about_labels = labelling.standing_loss(
            (by_judge.measures, by_judge.by_tag), (claims.measures, claims.by_tag), inputs
        )
    doubts.about_passing = about_labels or doubts.about_passing
    return claims, doubts


def _decision(claims: Claims, doubts: Doubts) -> Decision:
    outcome: Outcome = "better" if claims.better else "unclear"
    if claims.worse:
        outcome = "mixed" if claims.better else "worse"
    reasons = [claim.text for claim in (*claims.worse, *claims.better)]
    return Decision(outcome, reasons, " ".join(_sentences(claims, doubts)))


def _sentences(claims: Claims, doubts: Doubts) -> list[str]:
    """Word the decision: what was found, and then all that a reader must know beside that."""
    caveats, advice = _caveats(claims, doubts), list[str]()
    if claims.better or claims.worse:
        opening = wording.headline(claims.better, claims.worse)
    elif doubts.is_too_incomplete and not doubts.untested:
        opening = "Could not tell."
    elif caveats:
        opening = f"Could not tell: {caveats.pop(0)}."
    else:
        opening, *advice = _no_difference(claims)
    buts = [f"But {caveat}." for caveat in caveats]
    return [opening, *buts, *_remarks(claims, doubts), *advice]


def _caveats(claims: Claims, doubts: Doubts) -> list[str]:
    """List the doubts but the gaps, which have a sentence of their own."""
    caveats = [doubts.untested, doubts.about_passing]
    if claims.harm.unsettled and not claims.worse:
        caveats.append(wording.unsettled_clause(claims.harm, claims.experiment))
    return list(dict.fromkeys(filter(None, caveats)))


def _remarks(claims: Claims, doubts: Doubts) -> Iterator[str]:
    harm = claims.harm
    if harm.suspects and not (claims.worse or harm.unsettled):
        yield wording.suspects_sentence(harm, claims.experiment)
    # Where nothing was tested, that is cause enough.
    if doubts.incomplete and not doubts.untested:
        yield f"Incomplete: {doubts.incomplete}."
    if skipped := wording.early_stop(len(claims.inputs), claims.experiment):
        yield skipped


def _no_difference(claims: Claims) -> list[str]:
    experiment = claims.experiment
    deciding = [finding for finding in claims.measures if finding.name not in RESOURCES]
    findings = list(filter(_says_something, deciding)) or deciding
    sentences = [wording.no_difference(findings, experiment)]
    if experiment.did_the_same:  # More of the same inputs would settle nothing.
        sentences.append(wording.sameness(experiment.differences))
    elif size := size_to_settle(findings, claims.rules.alpha):
        sentences.append(wording.what_would_settle(size))
    return sentences


def _says_something(finding: Finding) -> bool:
    """Say whether a finding is worth showing. That every trial finished is not."""
    return finding.name != FINISHED or min(finding.a, finding.b) < 1


def _regressions(claims: Claims) -> list[Regression]:
    failures = claims.failures
    found = describe_suspects(claims.weighed, claims.harm) + failures.critical + failures.new_inputs
    distinct = {(regression.input_id, regression.check): regression for regression in found}
    return list(distinct.values())
