import click

from agency_eval.api.extract import extract
from agency_eval.cli.flags import flag
from agency_eval.cli.help import command_named
from agency_eval.cli.output import say
from agency_eval.core.messages import notice, warn
from agency_eval.core.options import Heading
from agency_eval.records.builder import DEFAULT_PREVIEW_CHARS


@command_named("extract", "trace.statelog.jsonl -o trace.eval.json")
@click.argument("statelog", metavar="FILE")
@flag(
    "-o",
    "--out",
    metavar="PATH",
    help="Where to write.  [default: NAME.eval.json]",
    heading=Heading.WRITING,
)
@flag(
    "--preview-chars",
    type=int,
    default=DEFAULT_PREVIEW_CHARS,
    show_default=True,
    help="How much of each tool's arguments and output to keep; 0 keeps all.",
    heading=Heading.WRITING,
)
@flag("--compact", is_flag=True, help="Write the record on one line.", heading=Heading.WRITING)
def command(statelog: str, out: str | None, preview_chars: int, compact: bool) -> int:
    """Turn a statelog into an eval record. Exits 1 if the trace has no output."""
    suffix = ".statelog.jsonl" if statelog.endswith(".statelog.jsonl") else ".jsonl"
    out = out or statelog.removesuffix(suffix) + ".eval.json"
    record = extract(statelog, out=out, preview_chars=preview_chars, compact=compact)
    say(
        f"Wrote eval record to {out} ({len(record.events)} events, "
        f"{len(record.threads)} threads, {len(record.incomplete)} incomplete)"
    )
    if not record.eval_outputs:
        notice("Error: this trace has no gradable output.")
    for warning in record.warnings:
        warn(f"{statelog}: {warning}")
    return 0 if record.eval_outputs else 1
