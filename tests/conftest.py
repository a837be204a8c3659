import os
import signal
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest

from agency_eval import ScriptedModel
from tests.support.server import Server, prefers_good

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("AGENCY_EVAL_SHARED", ROOT.parent / "shared")).resolve()
SERVICE_PREFIXES = (
    "AGENCY_",
    "ANTHROPIC_",
    "AZURE_",
    "GEMINI_",
    "GOOGLE_",
    "OLLAMA_",
    "OPENAI_",
    "OPENROUTER_",
    "OTEL_",
)

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, and their children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in its own folder, with its own cache and none of the user's keys."""
    for name in os.environ:
        if name.startswith(SERVICE_PREFIXES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AGENCY_EVAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def linked(isolated, tmp_path_factory, monkeypatch):
    """A real folder that every trial can write to, and so a way to talk with a running agent."""
    monkeypatch.setenv("AGENCY_EVAL_LINK", str(folder := tmp_path_factory.mktemp("linked")))
    return folder


@pytest.fixture
def shared():
    """The folder of Agency's own files and public data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip(f"{SHARED} is absent; set AGENCY_EVAL_SHARED to the corpus and data folder")
    return SHARED


AGENCY_EVAL = [str(Path(sys.executable).with_name("agency")), "eval"]


@pytest.fixture
def cli():
    """Runs the installed `agency eval` in a real process, and refuses a traceback."""

    def run(*args, env=None, **options):
        done = subprocess.run(
            [*AGENCY_EVAL, *map(str, args)],
            capture_output=True,
            encoding="utf-8",
            env=os.environ | (env or {}),
            timeout=300,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def server(monkeypatch):
    """A loopback service that is the default judge, and that prefers responses saying "good"."""
    with Server() as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("agency_eval.models.retry.FIRST_WAIT", 0.001)
    monkeypatch.setattr("agency_eval.engine.outages.WAITS", [0.001] * 4)


@pytest.fixture
def model():
    return ScriptedModel(prefers_good)
