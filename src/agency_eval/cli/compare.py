from typing import Any

from agency_eval.api.compare import CompareOptions, compare
from agency_eval.cli.exit_codes import verdict_exit_code
from agency_eval.cli.flags import flags, result_flags, run_to_make_or_resume
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command


@command_named(
    "compare",
    "--agent agent.py --inputs suite.yaml --baseline main --fail-if worse",
    "--agent agent.py --inputs suite.yaml --param model=small --baseline-param model=large",
)
@flags(CompareOptions)
@result_flags
def command(resume: str | None, run_id: str | None, **given: Any) -> int:
    """Run the agent as it is now (B) beside a baseline (A), and decide which is better."""
    given |= run_to_make_or_resume(resume, run_id)
    verdict = run_command(compare, [], given)
    return verdict_exit_code(verdict) if verdict else 0
