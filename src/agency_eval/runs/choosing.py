"""Loading the suite of a run, and choosing the inputs to run."""

from agency_eval.core.errors import InputError
from agency_eval.core.messages import counted, listed, nearest_hint, warn
from agency_eval.suites.inputs import Input
from agency_eval.suites.loading import load_suite
from agency_eval.suites.options import SuiteOptions


def load_inputs(asked: SuiteOptions) -> list[Input]:
    """Return every input of the suite, or the one that `--goal` makes."""
    if asked.inputs is None and not (asked.goal or "").strip():
        raise InputError("give --inputs SUITE or --goal TEXT.")
    if asked.inputs is None:
        return [Input(id="input-1", task=asked.goal, goal=asked.goal)]
    inputs = load_suite(asked.inputs, asked.columns(), goal=asked.goal)
    if unmeasured := [item.id for item in inputs if not (item.goal or item.checks or item.metrics)]:
        problem = (
            f"{asked.inputs}: no `goal` or `checks` for {counted(len(unmeasured), 'input')}: "
            f"{listed(unmeasured, 5)}."
        )
        if not asked.no_grade:
            raise InputError(f"{problem} Add either, or run without them by --no-grade.")
        warn(problem)
    return inputs


def chosen_inputs(inputs: list[Input], asked: SuiteOptions) -> list[Input]:
    """Apply `--only` and `--limit`."""
    if asked.limit is not None and asked.limit < 1:
        raise InputError("--limit must be at least 1.")
    known = dict.fromkeys([*(tag for item in inputs for tag in item.tags), *(i.id for i in inputs)])
    wanted = {
        name.strip()
        for names in asked.only
        for name in ([names] if names in known else names.split(","))
    }
    for name in sorted(wanted - known.keys()):
        hint = nearest_hint(name, list(known))
        raise InputError(f"--only {name}: no input has that id or tag. {hint[:300]}")
    chosen = [item for item in inputs if not wanted or not wanted.isdisjoint([item.id, *item.tags])]
    return chosen[: asked.limit]
