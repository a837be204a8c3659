"""`agency eval check`."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from agency_eval.checks.loading import CheckLike, load_checks
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.options import Heading, argument, option, takes
from agency_eval.core.settings import Settings
from agency_eval.engine.checking import Checking
from agency_eval.engine.commands import command
from agency_eval.engine.jobs import Job
from agency_eval.engine.measuring import inputs_in
from agency_eval.engine.options import out_option
from agency_eval.engine.result_paths import check_result_path
from agency_eval.engine.statements import batches_for
from agency_eval.results.kinds import CheckReport
from agency_eval.runs.options import StoredRunOptions
from agency_eval.runs.reading import find_run


@dataclass(frozen=True)
class CheckOptions(Settings, StoredRunOptions):
    source: StrPath = argument("The run, record or statelog. A run's inputs bring their checks.")
    checks: StrPath | Iterable[CheckLike] | None = option(
        None,
        "A JSON or YAML list of checks to apply to every input.",
        metavar="FILE",
        heading=Heading.READING,
        checked_as=Any,
    )
    _: KW_ONLY
    out: StrPath | None = out_option()


@command
@takes(CheckOptions)
def check(options: CheckOptions) -> Job[CheckReport]:
    """Apply checks to every trial of a run, or to a record or a statelog.

    Only `meets` checks need a judge.

    Example:
        assert check("runs/new", [{"toolNotCalled": "refund"}]).passed
    """
    source = find_run(options.source, options.runs_dir)
    check_result_path(options.out, [source, options.checks, options.inputs])
    extra = [] if options.checks is None else load_checks(options.checks)
    inputs = inputs_in(source, options.inputs, options.columns())
    job = Checking(source, inputs, extra, options.show)
    if job.statements:
        from agency_eval.judges.judge import Judge

        job.judges = [Judge(options.judge, options)]
        job.batches = batches_for(job.judges[0], job.statements)
    if not job.trials:
        raise InputError(
            f"{source}: there are no checks to apply. Pass --checks FILE, "
            "or add `checks` to the suite."
        )
    job.out = options.out
    return job
