"""Agents whose installs are large. `make agents-test` installs them, and runs these tests."""

import os
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.gateway.conftest import authority, no_proxy_of_the_machine, provider  # noqa: F401

INSTALLS = Path(os.environ.get("AGENCY_EVAL_AGENTS", ROOT / ".agents"))
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
QUIET_CODEX = "check_for_update_on_startup = false\nanalytics.enabled = false\n"


@pytest.fixture(autouse=True)
def installs(monkeypatch, tmp_path_factory):
    """Puts the programs on PATH, with a home of their own and their telemetry off."""
    if not (INSTALLS / "npm").is_dir():
        pytest.skip("these run under `make agents-test`")
    for name in os.environ:
        if name.startswith(("CLAUDE", "CODEX")):
            monkeypatch.delenv(name)
    programs = [INSTALLS / folder for folder in ("conda/bin", "npm/node_modules/.bin", "py/bin")]
    home = tmp_path_factory.mktemp("home")
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(QUIET_CODEX)
    path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
    for name, value in (QUIET | {"HOME": str(home), "PATH": path}).items():
        monkeypatch.setenv(name, value)
    return INSTALLS
