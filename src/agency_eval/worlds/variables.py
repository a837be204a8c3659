"""The variables that may shape what an agent does. Any may, as a name can be built at run time."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from agency_eval.core.secrets import remember_secrets, secrets_among

# These say which shell, terminal, login or CI job this is, and nothing of the agent.
_OF_THE_SESSION = re.compile(
    r"""
    _|PWD|OLDPWD|SHLVL|SHELL|PATH|MANPATH|INFOPATH|TMPDIR|COLUMNS|LINES|HOSTNAME|DISPLAY|XAUTHORITY
    |PS\d|PROMPT\w*|HIST\w+|LS_COLORS|LSCOLORS|COLORTERM|COLORFGBG|NO_COLOR|FORCE_COLOR|\w*PAGER|LESS\w*
    |EDITOR|VISUAL|WINDOW(ID)?|STY|TMUX\w*|TERM\w*|GPG_TTY|MAKE(FLAGS|LEVEL|_TERM\w+)|MFLAGS
    |\w*SESSION_?ID|SESSION_MANAGER|INVOCATION_ID|JOURNAL_STREAM|MANAGERPID|SYSTEMD_EXEC_PID
    |(SSH|XDG_SESSION|XDG_ACTIVATION|DBUS|WAYLAND|GNOME|KONSOLE|VTE|ITERM|KITTY|WEZTERM|ALACRITTY
      |GHOSTTY|WT|WSL|ZELLIJ|VSCODE|STARSHIP|ATUIN|P9K|DIRENV|FNM|XPC|JPY|PYTEST|GIT|RUNNER
      |ACTIONS|AGENCY_EVAL|CLAUDE_CODE_SSE|npm_lifecycle|UV_RUN)_\w+|_\w+|LaunchInstanceID
    |GITHUB_(ACTION\w*|\w*ACTOR\w*|\w*REF\w*|ENV|EVENT_\w+|JOB|OUTPUT|PATH|RUN_\w+|SHA|STATE
      |STEP_SUMMARY|WORKFLOW\w*)|CI_(COMMIT|JOB|PIPELINE|RUNNER|MERGE_REQUEST|CONCURRENT)_\w+
    |Image(OS|Version)
    """,
    re.X,
)


def read_env_files(paths: Iterable[str]) -> dict[str, dict[str, str | None]]:
    """Return the variables of each `.env` file. The keys among them are known from then on."""
    files = {path: _read(path) for path in paths if os.path.isfile(path)}
    for variables in files.values():
        remember_secrets(secrets_among(variables))
    return files


def digest_variables(variables: dict[str, str | None]) -> dict[str, str]:
    """Digest each variable, but for the session's own and for keys, which may be renewed."""
    return {
        # Few enough digits that many values fit, so that none can be worked out from them.
        name: hashlib.sha256(os.fsencode(value)).hexdigest()[:5]
        for name, value in variables.items()
        if value is not None
        and not _OF_THE_SESSION.fullmatch(name)
        and value.strip() not in secrets_among({name: value})
    }


def _read(path: str) -> dict[str, str | None]:
    import io
    import logging

    import dotenv

    logging.getLogger("dotenv.main").setLevel(logging.ERROR)  # It warns of each line of shell.
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return {}
    return dict(dotenv.dotenv_values(stream=io.StringIO(text)))
