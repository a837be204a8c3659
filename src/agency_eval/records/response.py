"""What a record says was asked and answered, as the text that a judge or a check sees."""

from agency_eval.core import json_text
from agency_eval.records import fields
from agency_eval.records.record import StatelogEvalRecord, StatelogEvalValue
from agency_eval.traces.events import UNCAUGHT

# Imported records are told apart by this very text, so it must never be reworded.
UNTIMED = "the source gave no times, so every duration is 0."


def final_output(record: StatelogEvalRecord) -> StatelogEvalValue | None:
    return record.eval_outputs[-1] if record.eval_outputs else None


def response_text(record: StatelogEvalRecord) -> str | None:
    """The final output as text, or None when there is no output."""
    output = final_output(record)
    return None if output is None else value_text(output.value)


def task_text(record: StatelogEvalRecord) -> str | None:
    return "\n\n".join(value_text(entry.value) for entry in record.eval_values) or None


def value_text(value: object) -> str:
    return json_text.well_formed(json_text.as_text(value))


def failure_message(record: StatelogEvalRecord) -> str | None:
    """The error, if an exception ended the trace or the output is Agency's failure object."""
    output = final_output(record)
    for error in record.errors[-1:]:
        is_recovered = output and output.t_ms > (fields.number(error.get("tMs")) or 0)
        if error.get("errorType") == UNCAUGHT and not is_recovered:
            return value_text(error.get("message"))
    match output and output.value:
        case {"__type": "resultType", "success": False, **rest}:
            return value_text(rest.get("error") or "the agent returned a failure")
    return None


def total_cost(record: StatelogEvalRecord) -> float | None:
    """The cost in dollars, or None unless the record has LLM calls and each has a cost."""
    costs = [event.get("costUsd") for event in record.events if event.get("kind") == "llm"]
    return record.metrics["costUsdTotal"] if costs and None not in costs else None


def total_tokens(record: StatelogEvalRecord) -> float | None:
    """Tokens in and out, or None unless the record has LLM calls and each has a count."""
    calls = [event for event in record.events if event.get("kind") == "llm"]
    if calls and all(call.get("tokensIn") or call.get("tokensOut") for call in calls):
        return record.metrics["tokensInTotal"] + record.metrics["tokensOutTotal"]
    return None


def duration_ms(record: StatelogEvalRecord) -> float | None:
    return None if UNTIMED in record.warnings else record.duration_ms
