"""The entries of the HTML report's list: one card an input, whatever the kind of result."""

import contextlib
from typing import Any

from agency_eval.core.errors import InputError
from agency_eval.records.transcript import read_transcript
from agency_eval.reports.summaries import weakest_point
from agency_eval.reports.timelines import Bar, located, timeline, transcripts_of
from agency_eval.results.kinds import CheckReport, ScoreReport
from agency_eval.results.loading import Result
from agency_eval.results.verdicts import PairVerdict, Side, SuiteVerdict

Card = dict[str, Any]
_GROUPS = {"A": "A won", "B": "B won", "tie": "Tie"}
_UNJUDGED_GROUPS = {"not reached": "Not reached", "no goal": "No goal"}
_READING_ORDER = ("A won", "Not counted", "B won", "Tie", "No goal", "Not reached")


def cards(result: Result, near: str) -> list[Card]:
    """Make a result's cards, with the worst news first."""
    match result:
        case SuiteVerdict():
            return _suite_cards(result, near)
        case PairVerdict():
            return [_pair_card(result, near)]
        case ScoreReport():
            return _score_cards(result, near)
        case CheckReport():
            return _check_cards(result)
    return []


def _side(name: str, side: Side, steps: list[Bar] | None) -> dict[str, Any]:
    return {
        "name": name,
        "response": side.response,
        "truncated": side.truncated is True,
        "error": side.error_message or None,
        "checks": side.checks or [],
        "steps": steps,
    }


def _suite_cards(verdict: SuiteVerdict, near: str) -> list[Card]:
    names = [
        f"{letter}: {run.name}" for letter, run in zip("AB", verdict.runs or (), strict=False)
    ] or ["A", "B"]
    readers = [transcripts_of(run.path, near) for run in verdict.runs or ()]
    broken = verdict.regressions_by_input()
    made: list[Card] = []
    for item in verdict.per_input:
        steps = [
            timeline(read(item.input_id, item.trial or 1), side.response)
            for read, side in zip(readers, item.inputs, strict=False)
        ]
        made.append(
            {
                "id": item.input_id,
                "group": _GROUPS[item.counted_as(verdict.policy.confidence_threshold)],
                "figure": round(item.confidence),
                "remark": item.reasoning,
                "regressions": broken.get(item.input_id, []),
                "task": item.task,
                "goal": item.goal,
                "expected": item.expected or None,
                "sides": list(map(_side, names, item.inputs, steps or [None, None])),
                "samples": item.samples,
            }
        )
    for entry in verdict.not_counted:
        made.append(
            {
                "id": entry.input_id,
                "group": _UNJUDGED_GROUPS.get(entry.reason, "Not counted"),
                "remark": str(entry),
                "regressions": broken.get(entry.input_id, []),
            }
        )
    return sorted(
        made,
        key=lambda c: (not c["regressions"], _READING_ORDER.index(c["group"]), -c.get("figure", 0)),
    )


def _pair_card(verdict: PairVerdict, near: str) -> Card:
    sides, tasks = [], set()
    for letter, stored in zip("AB", verdict.inputs, strict=True):
        transcript = None
        with contextlib.suppress(InputError):
            transcript = read_transcript(located(stored.path, near))
        steps = timeline(transcript, stored.response)
        tasks.add(transcript.task if transcript and steps is not None else None)
        side = Side(status="ok", response=stored.response, truncated=stored.truncated)
        sides.append(_side(f"{letter}: {stored.path}", side, steps))
    return {
        "id": "pair",
        "group": _GROUPS[verdict.winner],
        "remark": verdict.reasoning,
        "task": tasks.pop() if len(tasks) == 1 else None,
        "goal": verdict.goal,
        "sides": sides,
        "samples": verdict.details.samples if verdict.details else [],
    }


def _score_cards(report: ScoreReport, near: str) -> list[Card]:
    read = transcripts_of(report.source, near)
    return [
        {
            "id": item.input_id,
            "group": "Not scored"
            if item.score is None
            else "Under 50"
            if item.score < 50
            else "50 or more",
            "figure": None if item.score is None else round(item.score),
            "remark": weakest_point(item),
            "task": item.task,
            "goal": item.goal,
            "sides": [
                _side(
                    "Response",
                    item.output,
                    timeline(read(item.input_id, item.trial or 1), item.output.response),
                )
            ],
            "criteria": item.criteria,
        }
        for item in sorted(
            report.per_input, key=lambda item: -1 if item.score is None else item.score
        )
    ]


def _check_cards(report: CheckReport) -> list[Card]:
    made = []
    for item in report.per_input:
        problems = [f"{r.check}: {r.detail}" for r in item.results if r.status != "passed"]
        group = "Failed" if problems else "Passed"
        made.append(
            {
                "id": item.input_id,
                "group": group,
                "remark": "; ".join(problems),
                "checks": item.results,
            }
        )
    return sorted(made, key=lambda card: card["group"])
