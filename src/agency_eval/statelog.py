"""Record what an agent was asked, did and answered, and read it back.

with statelog.trace("a.statelog.jsonl"):
    statelog.eval_value(question)
    statelog.eval_output(ask_a_model(question))

statelog.final_eval_output("a.statelog.jsonl").value
"""

from typing import TYPE_CHECKING

from agency_eval.core.lazy import lazy_names
from agency_eval.traces.recording import (
    emit,
    error,
    eval_output,
    eval_value,
    interrupt,
    llm_call,
    thread,
    trace,
)
from agency_eval.traces.scope import open_ambient_trace
from agency_eval.traces.tools import tool

if TYPE_CHECKING:
    from agency_eval.records.readers import (
        eval_outputs,
        eval_record,
        eval_values,
        final_eval_output,
    )
    from agency_eval.records.record import StatelogEvalRecord, StatelogEvalValue
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "records.readers": ["eval_outputs", "eval_record", "eval_values", "final_eval_output"],
            "records.record": ["StatelogEvalRecord", "StatelogEvalValue"],
        },
    )

__all__ = [
    "StatelogEvalRecord",
    "StatelogEvalValue",
    "emit",
    "error",
    "eval_output",
    "eval_outputs",
    "eval_record",
    "eval_value",
    "eval_values",
    "final_eval_output",
    "interrupt",
    "llm_call",
    "thread",
    "tool",
    "trace",
]

open_ambient_trace()
