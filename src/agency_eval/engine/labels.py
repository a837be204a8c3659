"""Concluding a verdict again with people's labels."""

import functools
import os

from msgspec.structs import asdict, replace

from agency_eval.analysis.decision import analyse
from agency_eval.analysis.labelling import count_labels
from agency_eval.analysis.measurements import PREFERENCE
from agency_eval.core.secrets import known_secrets
from agency_eval.engine.label_matching import LogReader, Logs, MatchedLabels
from agency_eval.judges.showing import showings, shown_of
from agency_eval.results.verdicts import Labels, SuiteVerdict
from agency_eval.runs.reading import Run


def with_labels(verdict: SuiteVerdict, labels: MatchedLabels) -> SuiteVerdict:
    """Conclude a verdict again from its measurements, with these labels in place of any others."""
    experiment = replace(
        verdict.experiment, labels="drawn" if labels.has_positions else "unverified"
    )
    inputs = list(map(labels.given_to, verdict.measurements))
    analysis = analyse(inputs, verdict.rules, experiment)
    own = (finding for finding in verdict.measures if finding.name == PREFERENCE)
    return replace(
        verdict,
        decision=analysis.decision,
        measures=analysis.measures,
        by_tag=analysis.by_tag,
        gate=analysis.gate,
        complete=analysis.is_complete,
        regressions=analysis.regressions,
        suspects=analysis.suspects,
        experiment=experiment,
        measurements=inputs,
        labels=Labels(
            source=labels.source,
            is_random=labels.is_random,
            weight=analysis.judge_weight,
            judge_preference=verdict.labels.judge_preference if verdict.labels else next(own, None),
            **asdict(count_labels(inputs)),
        ),
    )


def log_reader(run_paths: list[str], budget: int) -> LogReader:
    """Make a reader of the logs of two runs' pairs. It opens the runs only if it is used."""
    secrets = frozenset(known_secrets())

    @functools.cache
    def runs() -> list[Run]:
        return [Run(path) for path in run_paths if os.path.isdir(path)]

    def logs_of(input_id: str, trial: int) -> Logs | None:
        found = (run.trial(input_id, trial).transcript for run in runs())
        sides = [shown_of(transcript, "auto") for transcript in found if transcript]
        if len(sides) < 2:
            return None
        a, b = showings(sides, budget, secrets)
        return a.log, b.log

    return logs_of
