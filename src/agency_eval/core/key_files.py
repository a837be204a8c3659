"""The files in which projects keep their keys, and reading the keys from them."""

import contextlib
import io
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from agency_eval.core.key_signs import is_long_enough, looks_generated
from agency_eval.core.secrets import is_env_file, remember_secrets, secrets_within, settings_in

_SECRETS_FILE = re.compile(r"\.?(secrets?|credentials)(\.\w+)?\.(toml|json|ya?ml)")
_USUAL_FOLDERS = ("", ".streamlit", ".dlt", "config")
_LARGEST_READ = 1024 * 1024


def is_secrets_file(name: str) -> bool:
    """Say whether a file of this name holds keys, as secrets.toml does."""
    return _SECRETS_FILE.fullmatch(name) is not None


def key_files_near(folder: str) -> list[str]:
    """List the files of keys in a folder, and in those within it where tools look for them."""
    files = []
    for place in (os.path.join(folder, name) for name in _USUAL_FOLDERS):
        with contextlib.suppress(OSError):
            names = (n for n in os.listdir(place) if is_env_file(n) or is_secrets_file(n))
            files += [os.path.join(place, name) for name in names]
    return files


def remember_keys_in(files: Iterable[str]) -> None:
    """Treat the keys in these files as known. One that can't be read is no use to an agent."""
    for file in map(Path, files):
        values = _read(file)
        remember_secrets(secrets_within(values))
        if not is_env_file(file.name):  # Whatever it is called, it was put there to be hidden.
            texts = (text for _, text in settings_in(values))
            remember_secrets(text for text in texts if _is_one_token(text))


def _is_one_token(text: str) -> bool:
    return is_long_enough(text) and looks_generated(text) and not re.search(r"[\s.:@]", text)


def _read(file: Path) -> Any:
    import logging

    import dotenv

    from agency_eval.core.yaml_text import parse_yaml

    logging.getLogger("dotenv.main").setLevel(logging.ERROR)  # It warns of each line of shell.
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if file.is_file() and file.stat().st_size <= _LARGEST_READ:
            text = file.read_text("utf-8-sig", errors="replace")
            if is_env_file(file.name):
                return dotenv.dotenv_values(stream=io.StringIO(text))
            return tomllib.loads(text) if file.suffix == ".toml" else parse_yaml(text)
    return None
