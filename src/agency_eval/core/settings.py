"""The options of the judge and its calls, which are also settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from agency_eval.core.files import StrPath
from agency_eval.core.options import NO_PAIRS, Heading, Options, option

Show = Literal["auto", "answer", "context"]
PAIR_OPTIONS = ("position_bias", "confidence_threshold", "margin_threshold")
"""The settings that only comparing two responses uses."""
JUDGE_DEFAULT = "by the first key that is set, else the local model"


def _setting(default: Any, help: str, **details: Any) -> Any:
    return option(default, help, is_setting=True, **details)


@dataclass(frozen=True, kw_only=True)
class CallOptions(Options):
    """How a model is called, and what the calls may cost."""

    heading = Heading.CALLS
    max_cost: Annotated[float, Meta(ge=0)] | None = _setting(
        None, "Stop before the cost could pass this.", metavar="USD"
    )
    max_calls: Annotated[int, Meta(ge=0)] | None = _setting(
        None, "Stop, with a partial result, after this many calls."
    )
    cache: bool = _setting(True, "Reuse and keep replies.", default_text="cache")
    concurrency: Annotated[int, Meta(ge=1, le=4096)] = _setting(16, "Calls in flight.")
    call_timeout: Annotated[float, Meta(gt=0)] = _setting(120, "Seconds that a call may take.")


@dataclass(frozen=True, kw_only=True)
class Settings(CallOptions):
    """The judging settings. No endpoint or key is one, so a cloned project can't redirect it."""

    heading = Heading.JUDGE
    judge: Any = _setting(
        None, "The judge.", metavar="PROVIDER:MODEL", default_text=JUDGE_DEFAULT, checked_as=Any
    )
    judge_options: Mapping[str, Any] = _setting(
        NO_PAIRS,
        "A parameter for the judge's service, such as temperature=0.",
        flag="--judge-option",
    )
    judge_instructions: StrPath | None = _setting(
        None, "Your own rules for the judge.", metavar="FILE", checked_as=str
    )
    show: Show = _setting(
        "auto",
        "Send the judge what each agent did, only its final answer, or also its model's context.",
    )
    show_budget: Annotated[int, Meta(ge=1000)] = _setting(
        60_000, "The most of those in one prompt.", metavar="CHARACTERS"
    )
    samples: Annotated[int, Meta(ge=1, le=1000)] = _setting(3, "Judge samples per input.")
    position_bias: Literal["swap", "none"] = _setting(
        "swap", "Alternate the responses' order across samples, or keep it."
    )
    confidence_threshold: Annotated[int, Meta(ge=0, le=100)] = _setting(
        50, "The least confidence that counts as a win."
    )
    margin_threshold: Annotated[int, Meta(ge=0)] = _setting(0, "The lead in wins to exceed.")
    alpha: Annotated[float, Meta(gt=0, le=0.5)] = _setting(
        0.05, "The accepted chance of a false finding.", heading=Heading.DECISION
    )
