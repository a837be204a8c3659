"""Settings for judging: arguments beat the environment, which beats `pyproject.toml`."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from msgspec import Meta

from agency_eval.core import json_text
from agency_eval.core.columns import ColumnOptions
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_text
from agency_eval.core.messages import nearest_hint

Show = Literal["auto", "answer"]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """The judging settings. No endpoint or key is one, so a cloned project can't redirect it."""

    judge: str | None = None
    judge_options: dict[str, Any] = {}
    judge_instructions: str | None = None
    show: Show = "auto"
    show_budget: Annotated[int, Meta(ge=1000)] = 60_000
    concurrency: Annotated[int, Meta(ge=1, le=4096)] = 16
    call_timeout: Annotated[float, Meta(gt=0)] = 120
    cache: bool = True
    max_calls: Annotated[int, Meta(ge=0)] | None = None
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    samples: Annotated[int, Meta(ge=1, le=1000)] = 3
    confidence_threshold: Annotated[int, Meta(ge=0, le=100)] = 50
    margin_threshold: Annotated[int, Meta(ge=0)] = 0
    position_bias: Literal["swap", "none"] = "swap"
    alpha: Annotated[float, Meta(gt=0, le=0.5)] = 0.05


class JudgeOptions(TypedDict, total=False):
    """The keywords that set up a judge. One that is left out, or None, comes from the settings."""

    judge_options: Mapping[str, Any] | None
    judge_instructions: StrPath | None
    show: Show | None
    show_budget: int | None
    concurrency: int | None
    call_timeout: float | None
    cache: bool | None
    max_calls: int | None
    max_cost: float | None
    samples: int | None
    confidence_threshold: int | None
    margin_threshold: int | None
    position_bias: Literal["swap", "none"] | None
    alpha: float | None


class SuiteAndJudgeOptions(JudgeOptions, ColumnOptions, total=False):
    """The keywords of a command that may read a suite and call a judge."""


def judge_settings(model: object, options: JudgeOptions) -> Settings:
    """Merge a command's keywords with the environment and the project's settings."""
    own = {
        name: value for name, value in options.items() if name not in ColumnOptions.__annotations__
    }
    return load_settings({**own, "judge": model if isinstance(model, str) else None})


def load_settings(given: Mapping[str, Any]) -> Settings:
    """Merge and check all three sources. A value of None in `given` means it was not given."""
    kinds = {field.name: field.type for field in msgspec.structs.fields(Settings)}
    values = {}
    for place, name, value in (*_from_project(), *_from_environment(), *_from_arguments(given)):
        if name not in kinds:
            raise InputError(f"{place}: unknown setting. {nearest_hint(name, list(kinds))}")
        try:
            if name == "judge_options" and isinstance(value, str):
                value = json_text.decode(value)
            values[name] = msgspec.convert(value, kinds[name], strict=False)
        except ValueError as error:
            raise InputError(f"{place}: {value!r} is not allowed. {error}.") from None
    return Settings(**values)


def _from_arguments(given: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    for name, value in given.items():
        if value is not None:
            plain = os.fspath(value) if isinstance(value, os.PathLike) else value
            yield f"--{name.replace('_', '-')}", name, plain


def _from_environment() -> Iterator[tuple[str, str, Any]]:
    for name in Settings.__struct_fields__:
        variable = f"AGENCY_EVAL_{name.upper()}"
        if value := os.environ.get(variable):
            yield variable, name, value


def _from_project() -> Iterator[tuple[str, str, Any]]:
    here = Path.cwd()
    candidates = (folder / "pyproject.toml" for folder in (here, *here.parents))
    path = next((path for path in candidates if path.is_file()), None)
    if path is None:
        return
    try:
        project = tomllib.loads(read_text(path))
        tools = msgspec.convert(project.get("tool", {}), dict[str, Any])
        table = msgspec.convert(tools.get("agency-eval", {}), dict[str, Any])
    except ValueError as error:
        raise InputError(f"{path}: {error}. Fix the file.") from None
    for key, value in table.items():
        name = key.replace("-", "_")
        if name == "judge_instructions" and isinstance(value, str):
            value = str(path.parent / value)
        yield f"{path}: [tool.agency-eval] {key}", name, value
