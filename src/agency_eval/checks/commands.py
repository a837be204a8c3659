"""Checks that run a command on what a trial left. Each runs once, and its result is kept."""

import contextlib
import os
import signal
from pathlib import Path

import msgspec

from agency_eval.checks.check import Command, LeftFiles, MissingData, Subject
from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import read_json, write_atomic
from agency_eval.core.folders import folder_digest, lay_over
from agency_eval.core.secrets import without_secrets

_OUTPUT_KEPT = 2000
_NOT_FOUND = 127


class KeptResult(msgspec.Struct, rename="camel"):
    """What a check found in the files that a trial left."""

    files_digest: str | None
    problem: str | None


def command(wanted: str | Command, subject: Subject) -> str | None:
    """Return what the command made of this trial. It is run only if the check is trusted."""
    if isinstance(wanted, str):
        wanted = Command(wanted)
    left = subject.left_files()
    key = json_text.encode(wanted).decode()
    results = kept_results(left)
    if not subject.is_trusted:
        if key not in results:
            raise MissingData("a command that only a run names is not run; pass --inputs SUITE")
        return results[key].problem
    digest = folder_digest(Path(wanted.files)) if wanted.files else None
    if key not in results or results[key].files_digest != digest:
        results[key] = KeptResult(digest, _run(wanted, left))
        keep_results(left, results)
    return results[key].problem


def kept_results(left: LeftFiles) -> dict[str, KeptResult]:
    """Read what is kept of a trial's checks on files, by each check's value as JSON."""
    try:
        return read_json(left.command_results, dict[str, KeptResult], "commands' results")
    except InputError:
        return {}


def keep_results(left: LeftFiles, results: dict[str, KeptResult]) -> None:
    with contextlib.suppress(InputError, OSError):  # The run may be read-only.
        write_atomic(left.command_results, json_text.encode(results, indent=2))


def _run(wanted: Command, left: LeftFiles) -> str | None:
    import subprocess
    import tempfile

    with left.copy() as (folder, variables), tempfile.TemporaryFile() as output:
        if wanted.files:
            lay_over(Path(wanted.files), folder, follow_links=True)
        process = subprocess.Popen(
            ["sh", "-c", wanted.run],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            ending = f"exited with code {process.wait(wanted.timeout_sec)}"
        except subprocess.TimeoutExpired:
            ending = f"timed out after {wanted.timeout_sec:g} s"
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            exit_code = process.wait()
        output.seek(max(0, output.seek(0, os.SEEK_END) - 10 * _OUTPUT_KEPT))
        said = without_secrets(output.read().decode(errors="replace")).replace(str(folder), ".")
    # A summary shows only the start, and the last line is the one that names the error.
    *earlier, last = said.strip()[-_OUTPUT_KEPT:].splitlines() or [""]
    problem = f"{ending}: {last}".removesuffix(": ")
    if earlier:
        problem = "\n".join([problem, *earlier, last])
    if exit_code == _NOT_FOUND:
        raise MissingData(problem)
    return problem if exit_code else None
