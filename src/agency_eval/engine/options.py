"""The options that every command with a result shares."""

from dataclasses import dataclass
from typing import Any

from agency_eval.core.files import StrPath
from agency_eval.core.options import Heading, Options, option, path_option


def out_option(default_text: str | None = None) -> Any:
    """Declare `--out`. `default_text` is for a command that writes its result unasked."""
    help = "Where to write the result." if default_text else "Also write the result as JSON."
    return path_option(
        None, help, short_flag="-o", heading=Heading.WRITING, default_text=default_text
    )


def progress_option(called_with: str) -> Any:
    """Declare `on_progress`."""
    return option(None, f"Called with {called_with}.", checked_as=Any, is_python_only=True)


@dataclass(frozen=True, kw_only=True)
class LabelOptions(Options):
    heading = Heading.READING
    labels: StrPath | None = path_option(
        None,
        "Pairs that people labelled in a report's label mode. Their preference then decides.",
        "FILE",
    )
