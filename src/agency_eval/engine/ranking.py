"""The job of `rank`."""

import itertools
from collections import Counter
from collections.abc import Mapping

from agency_eval.analysis.measurements import PASSED, Missing
from agency_eval.analysis.one_run import trial_means
from agency_eval.analysis.ratings import standings
from agency_eval.core.clock import timestamp
from agency_eval.core.settings import Show
from agency_eval.engine.measuring import measure_trials
from agency_eval.engine.pairing import (
    PairedInput,
    TrialPair,
    assign_judge,
    incomparable_measures,
    input_ids,
    merged_input,
    nothing_to_compare,
    pair_input,
    stored_versions,
)
from agency_eval.engine.statements import batches_for, statements_of
from agency_eval.engine.stored_job import StoredJob
from agency_eval.judges.judge import Judge
from agency_eval.results.kinds import RankedRun, Ranking
from agency_eval.results.trials import measurements_of
from agency_eval.results.verdicts import NotCounted
from agency_eval.runs.reading import Run
from agency_eval.suites.inputs import Input


class RankingJob(StoredJob[Ranking]):
    def __init__(self, runs: list[Run], current_suite: Mapping[str, Input], show: Show) -> None:
        self._runs = runs
        self._inputs = {
            i: current_suite.get(i) or merged_input(stored_versions(i, reversed(runs)))
            for i in [*input_ids(runs, {}), *current_suite]
        }
        self._trials = [
            {
                i: measure_trials(run, item, is_trusted=i in current_suite, show=show)
                for i, item in self._inputs.items()
            }
            for run in runs
        ]
        self._matches: dict[tuple[int, int], list[PairedInput]] = {}
        for first, second in itertools.combinations(range(len(runs)), 2):
            both, (a, b) = (runs[first], runs[second]), (self._trials[first], self._trials[second])
            paired = self._matches[first, second] = [
                pair_input(i, both, (a[i], b[i]), current_suite.get(i))
                for i in input_ids(both, current_suite)
            ]
            if not any(entry.pairs for entry in paired):
                raise nothing_to_compare(paired, both)

    def assign(self, judge: Judge) -> None:
        """Batch the pairs by input, so that a job that is cut short treats all runs alike."""
        batches: dict[str, list[TrialPair]] = {}
        for inputs in self._matches.values():
            assign_judge(judge, inputs)
            for paired in inputs:
                batches.setdefault(paired.input_id, []).extend(paired.pairs)
        self.judges = [judge]
        statements = []
        for by_input in self._trials:
            for input_id, trials in by_input.items():
                statements += statements_of(self._inputs[input_id], trials)
        self.first_batches = batches_for(judge, statements)
        self.batches = [batches[input_id] for input_id in sorted(batches) if batches[input_id]]

    def conclude(self) -> Ranking:
        judge, left_out = self.judges[0], list[NotCounted]()
        net_wins: dict[str, dict[tuple[int, int], float]] = {}
        for match, inputs in self._matches.items():
            for paired in inputs:
                verdicts = [paired.problem, *(pair.verdict for pair in paired.pairs)]
                left_out += [verdict for verdict in verdicts if isinstance(verdict, NotCounted)]
                for pair in paired.pairs:
                    value = pair.preference(judge.settings.confidence_threshold)
                    if not isinstance(value, Missing):
                        tally = net_wins.setdefault(paired.observation, {})
                        tally[match] = tally.get(match, 0) + value
        shares = [
            {match: 0.5 + ((net < 0) - (net > 0)) / 2 for match, net in tally.items()}
            for tally in net_wins.values()
        ]
        return Ranking(
            generated_at=timestamp(),
            judge=judge.name,
            usage=judge.session.usage,
            stopped=judge.session.stopped,
            complete=not left_out,
            alpha=judge.settings.alpha,
            observations=len(shares),
            runs=self._ranked(shares, judge.settings.alpha),
            not_counted=dict(Counter[str](entry.reason for entry in left_out)),
            judge_failures=[e.detail or "" for e in left_out if e.reason == "judge failed"],
            not_compared=incomparable_measures(self._runs),
        )

    def _ranked(self, shares: list[dict[tuple[int, int], float]], alpha: float) -> list[RankedRun]:
        order, ranked = standings(shares, len(self._runs), alpha), []
        for standing, below in itertools.zip_longest(order, order[1:]):
            inputs = self._trials[standing.player].values()
            means = trial_means(list(map(measurements_of, trials)) for trials in inputs)
            has_costs = any(trial.has_llm_calls for trials in inputs for trial in trials)
            ranked.append(
                RankedRun(
                    path=self._runs[standing.player].path,
                    rating=standing.rating.points,
                    interval=standing.rating.interval,
                    wins=standing.wins,
                    losses=standing.losses,
                    ties=standing.ties,
                    ahead_of_next=None if below is None else below.player in standing.ahead_of,
                    ahead_of_all=len(standing.ahead_of) == len(order) - 1,
                    pass_rate=means[PASSED],
                    cost_usd=means["costUsd"] if has_costs else None,
                    duration_ms=means["durationMs"],
                )
            )
        return ranked
