"""The process in a trial's world that calls the suite's Python checks and metrics."""

import contextlib
import os
import sys
from pathlib import Path
from typing import NoReturn

import msgspec

from agency_eval.checks.check import Command, Subject
from agency_eval.checks.kept import KeptResult
from agency_eval.checks.python import (
    Kind,
    call_function,
    function_key,
    input_digest,
    load_function,
)
from agency_eval.core import json_text
from agency_eval.core.files import read_json
from agency_eval.core.folders import file_digest
from agency_eval.core.python_files import split_reference
from agency_eval.records.transcript import read_transcript
from agency_eval.runs import layout
from agency_eval.suites.inputs import Input

JOB, RESULTS = "job.json", "results.json"


class Call(msgspec.Struct):
    kind: Kind
    reference: str
    """The function as the suite names it."""
    file: str
    """Where its file is in the world."""


class Job(msgspec.Struct):
    input: Input
    calls: list[Call]
    start_folder: str
    workdir: str


class _Here(msgspec.Struct):
    """The working folder itself."""

    workdir: Path
    results_file: Path = Path(os.devnull)

    def folder(self) -> contextlib.AbstractContextManager[Path]:
        return contextlib.nullcontext(self.workdir)

    def read(self, name: str) -> NoReturn:
        raise NotImplementedError

    def run(self, command: Command) -> NoReturn:
        raise NotImplementedError


def main(folder: Path) -> None:
    job = read_json(folder / JOB, Job, "a job")
    os.chdir(job.start_folder)
    transcript = read_transcript(folder / layout.STATELOG)
    subject = Subject(transcript, job.input, lambda: _Here(Path(job.workdir)), is_trusted=True)
    results: dict[str, KeptResult] = {}
    for call in job.calls:
        try:
            function = load_function(f"{call.file}:{split_reference(call.reference)[1]}")
        except ValueError:  # The caller may have what this process lacks, as on a cluster.
            continue
        result = call_function(call.kind, function, subject)
        result.files_digest, result.sources = input_digest(job.input), _sources(Path(call.file))
        results[function_key(call.kind, call.reference)] = result
    (folder / RESULTS).write_bytes(json_text.encode(results))


def _sources(file: Path) -> dict[str, str]:
    """Digest a function's file, and those that were imported from its folder."""
    loaded = (
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    )
    paths = {file, *(Path(path) for path in loaded if isinstance(path, str))}
    return {
        str(path.relative_to(file.parent)): file_digest(path)
        for path in paths
        if path.is_relative_to(file.parent) and "site-packages" not in path.parts and path.is_file()
    }


if __name__ == "__main__":
    main(Path(sys.argv[1]))
