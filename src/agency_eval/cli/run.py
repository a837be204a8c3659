import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import click

from agency_eval.api.run import RunOptions, run
from agency_eval.cli.flags import flags, run_to_make_or_resume
from agency_eval.cli.help import command_named
from agency_eval.cli.output import progress_bar, say
from agency_eval.core.errors import InputError
from agency_eval.core.messages import counted, dollars, duration, first_line, notice, one_line
from agency_eval.engine.checking import check_own_run
from agency_eval.engine.running import RunProgress
from agency_eval.reports.summaries import summarise
from agency_eval.reports.terminal import terminal_text
from agency_eval.runs import layout
from agency_eval.runs.layout import RunSummary


def _unsupported(name: str, why: str, **kind: Any) -> Callable[[Any], Any]:
    def refuse(_context: click.Context, _option: click.Parameter, value: object) -> None:
        if value:
            raise InputError(f"{name} is not supported: {why}")

    return click.option(name, hidden=True, expose_value=False, callback=refuse, **kind)


_COMPILE_TIME = "it configures Agency's compiler. Put it inside --agent-cmd."


@command_named(
    "run",
    "--agent agent.py --inputs suite.yaml --run-id new --trials 3",
    '--agent-cmd "node agent.js {task}" --inputs suite.csv --parallel 8',
)
@_unsupported(
    "--graders", "TypeScript graders can't run here. Use `checks` or `agency eval score`."
)
@_unsupported("--max-tool-call-rounds", _COMPILE_TIME)
@_unsupported("--max-tool-result-chars", _COMPILE_TIME)
@_unsupported("--strict", _COMPILE_TIME, is_flag=True)
@flags(RunOptions)
def command(resume: str | None, run_id: str | None, **given: Any) -> int:
    """Run an agent over a suite, with each trial kept apart from the project and the others."""
    given |= run_to_make_or_resume(resume, run_id)
    with progress_bar() as bar:
        summary = run(on_progress=lambda now: bar(now.done, now.total, _label(now)), **given)
    ok_trials = sum(row.status == "success" for row in summary.trials)
    has_stopped = ok_trials < len(summary.trials) and given["continue_on_error"] is False
    say(_summary_text(summary, "stopped" if has_stopped else "completed"))
    if checks := check_own_run(summary.run_dir):
        say(f"\n{terminal_text(summarise(checks))}")
    if has_stopped:
        notice(
            "Error: an input failed. Fix that, "
            f"then go on with --resume {summary.run_id} --retry-failed."
        )
        return 2
    return 0 if ok_trials else 3


def _label(now: RunProgress) -> str:
    return f"done, {now.failed} failed, {now.running} running, {dollars(now.cost_usd)} so far"


def _summary_text(summary: RunSummary, state: str) -> str:
    failed = [row for row in summary.trials if row.error_message is not None]
    noun = "inputs" if summary.trial_count == summary.input_count else "trials"
    tally = f"{len(summary.trials) - len(failed)}/{summary.trial_count} {noun} ok"
    lines = [f"Run {summary.run_id} {state}: {tally}"]
    causes = Counter(first_line(row.error_message) for row in failed)
    lines += ["Commonest errors:"] if causes else []
    for cause, count in causes.most_common(5):
        row = next(row for row in failed if first_line(row.error_message) == cause)
        lines.append(f"  {count} x {one_line(cause, 300)}")
        lines += [
            f"      {one_line(hint, 300)}"
            for hint in (row.error_message or "").split("\n")[1:][-1:]
        ]
        lines.append(
            f"      See {os.path.join(summary.run_dir, os.path.dirname(row.statelog_path))}"
        )
    cost = "none recorded" if summary.cost_usd is None else dollars(summary.cost_usd)
    if summary.cost_usd is not None and summary.unpriced_calls:
        cost += f", plus {counted(summary.unpriced_calls, 'LLM call')} with no recorded cost"
    lines.append(f"Cost: {cost}")
    if user := summary.simulated_user:
        spent = f"{dollars(user.cost_usd)}, {duration(user.duration_ms)}"
        lines.append(f"Simulated user, apart from that: {spent}")
    return "\n".join([*lines, f"Summary: {os.path.join(summary.run_dir, layout.SUMMARY)}"])
