"""What the `agent_eval` pytest fixture gives a test."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from agency_eval import statelog
from agency_eval.agents import results
from agency_eval.api.check import check
from agency_eval.api.judge import judge
from agency_eval.api.score import score
from agency_eval.checks.loading import CheckLike
from agency_eval.core import json_text
from agency_eval.core.errors import UnfinishedError
from agency_eval.core.files import StrPath, write_atomic
from agency_eval.core.secrets import known_secrets, secret_remover
from agency_eval.records.builder import build_record
from agency_eval.records.record import StatelogEvalRecord
from agency_eval.records.transcript import Transcript
from agency_eval.results.verdicts import PairVerdict

__tracebackhide__ = True  # So that pytest points at the user's line.


class AgentEval:
    """Traces the agent that a test calls, and makes assertions about what it did."""

    def __init__(self, statelog_path: Path, test_folder: Path, save_baselines: bool) -> None:
        self.statelog = statelog_path
        self._test_folder = test_folder
        self._save_baselines = save_baselines

    @property
    def record(self) -> StatelogEvalRecord:
        """What the test has recorded so far."""
        return statelog.eval_record(self.statelog)

    def run(self, agent: Callable[[Any], Any], task: Any) -> Any:
        """Call an agent that marks nothing itself. Await the result if the agent is async."""
        statelog.eval_value(task)
        result = agent(task)
        if not results.is_async(result):
            return _marked(results.read_stream(result))

        async def awaited() -> Any:
            return _marked(await results.awaited(result))

        return awaited()

    def check(self, *checks: CheckLike, **options: Any) -> None:
        """Assert checks, written as in a suite: `check({"toolCalled": "search"})`."""
        made = check(self.statelog, checks, **options).per_input[0].results
        for result in (result for result in made if result.status == "unjudged"):
            raise UnfinishedError(f"{result.check}: {result.detail}")
        if problems := [
            f"{result.check}: {result.detail}" for result in made if result.status != "passed"
        ]:
            raise AssertionError("\n".join(problems))

    def meets(self, goal: str, min_score: float = 70, **options: Any) -> None:
        """Assert that the judge scores the output this well. `options` are those of `score`."""
        scored = score(self.statelog, goal=goal, **options)
        item = scored.per_input[0]
        if item.score is None:
            raise UnfinishedError(f"no score: {scored.stopped or item.note}")
        if item.score < min_score:
            why = item.note or " ".join(criterion.explanation for criterion in item.criteria)
            raise AssertionError(
                f"scored {item.score:.0f} < {min_score:g} for {goal!r}\n"
                f"output: {Transcript(self.record).response!r:.500}\njudge: {why}"
            )

    def no_worse_than(self, baseline: StrPath, goal: str, **options: Any) -> None:
        """Assert that a saved record, named from the test's folder, doesn't clearly win."""
        path = self._test_folder / baseline
        if self._save_baselines:
            # With whole arguments and results, so that the judge sees as much of it as of today's.
            record = build_record(self.statelog, preview_chars=0)
            record.source = self.statelog.name
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(
                path, map(secret_remover(known_secrets()), json_text.indented_parts(record))
            )
            return
        if not path.exists():
            raise AssertionError(
                f"{path}: no such baseline. Save it with `pytest --save-baselines`."
            )
        verdict = judge(path, self.statelog, goal=goal, **options)
        assert isinstance(verdict, PairVerdict)
        if verdict.winner == "A" and verdict.confidence != "low":
            saved, now = (side.response for side in verdict.inputs)
            raise AssertionError(
                f"worse than {baseline} ({verdict.confidence} confidence)\n"
                f"A, saved: {saved!r:.500}\nB, now: {now!r:.500}\njudge: {verdict.reasoning}"
            )


def _marked(result: Any) -> Any:
    if result is not None:
        statelog.eval_output(result)
    return result
