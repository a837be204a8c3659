"""The names of a run directory's files (Agency's layout C), and what its two indexes hold."""

from typing import Any, Literal

import msgspec

from agency_eval.runs.inputs import Input

CONFIG = "config.json"
SUMMARY = "summary.json"
INPUTS = "inputs"

# Within an input's folder. An input is finished once it has a record or an error: a failure's
# error is written before its record, and removed after it.
INPUT = "input.json"
WORKDIR = "workdir"
AGENT = "agent"
STATELOG = "agent/statelog.jsonl"
RECORD = "agent/eval-record.json"
ERROR = "agent/error.txt"
STDOUT = "agent/stdout.txt"
STDERR = "agent/stderr.txt"


class Config(msgspec.Struct, rename="camel", kw_only=True):
    run_id: str
    agent_label: str
    inputs: list[Input]
    continue_on_error: bool = True
    started_at: str
    provenance: dict[str, Any] = {}


class SummaryRow(msgspec.Struct, rename="camel", omit_defaults=True):
    input_id: str
    status: Literal["success", "error"]
    eval_record_path: str
    statelog_path: str
    workdir_path: str
    error_message: str | None = None


class RunSummary(msgspec.Struct, rename="camel", kw_only=True):
    """What `run` and `import_run` return. `inputs` has the finished ones, of `input_count`."""

    run_id: str
    run_dir: str
    agent_label: str
    inputs: list[SummaryRow]
    ok_count: int
    error_count: int
    input_count: int
    cost_usd: float | None
    unpriced_calls: int
    """LLM calls with no recorded cost, which `cost_usd` leaves out."""
