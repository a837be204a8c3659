"""`agency eval score`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from msgspec import Meta

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress
from agency_eval.core.options import Heading, argument, option, path_option, takes
from agency_eval.core.settings import PAIR_OPTIONS, Settings
from agency_eval.engine.commands import async_twin, command
from agency_eval.engine.jobs import Job
from agency_eval.engine.measuring import inputs_in
from agency_eval.engine.options import out_option, progress_option
from agency_eval.engine.result_paths import check_result_path
from agency_eval.engine.scoring import Scoring
from agency_eval.judges.judge import Judge
from agency_eval.judges.rubrics import load_rubric
from agency_eval.results.kinds import ScoreReport
from agency_eval.runs.options import StoredRunOptions
from agency_eval.runs.reading import find_run


@dataclass(frozen=True)
class ScoreOptions(Settings, StoredRunOptions):
    heading = Heading.READING
    source: StrPath = argument("The run, record or statelog.")
    _: KW_ONLY
    goal: str | None = option(
        None, "What success looks like.", metavar="TEXT", default_text="each input's goal"
    )
    rubric: StrPath | None = path_option(None, "A JSON or YAML list of weighted criteria.", "FILE")
    min_score: float | None = option(None, "Exit 1 if the mean is lower.", heading=Heading.DECISION)
    samples: Annotated[int, Meta(ge=1, le=1000)] = option(
        1, "Ratings to average for each criterion.", heading=Heading.JUDGE
    )
    out: StrPath | None = out_option()
    on_progress: Progress | None = progress_option("the number of inputs rated, and their total")


@command
@takes(ScoreOptions)
def score(options: ScoreOptions) -> Job[ScoreReport]:
    """Have the judge rate every trial of a run, or a record or a statelog, from 0 to 100.

    Example:
        score("runs/new", rubric="rubric.yaml").mean
    """
    if options.min_score is not None and not 0 <= options.min_score <= 100:
        raise InputError("--min-score must be from 0 to 100.")
    for name in sorted(options.given.intersection(PAIR_OPTIONS)):
        raise InputError(f"{name} is for comparing two responses, and not for score. Drop it.")
    source = find_run(options.source, options.runs_dir)
    sources = [source, options.rubric, options.inputs, options.judge_instructions]
    check_result_path(options.out, sources)
    job = Scoring(source, load_rubric(options.rubric) if options.rubric else [], options.min_score)
    job.read(inputs_in(source, options.inputs, options.columns()), options.goal, options.show)
    job.judges, job.samples = [Judge(options.judge, options)], options.samples
    job.out, job.on_progress = options.out, options.on_progress
    return job


score_async = async_twin(score)
