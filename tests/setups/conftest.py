"""Each set-up runs in both ways. Under `make setups-test`, root also runs it as another user."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from agency_eval.worlds.fence import can_fence
from tests.setups.project import Project
from tests.support.files import write
from tests.support.worlds import require_mounts

NOBODY = 65534
IS_THOROUGH = bool(os.environ.get("AGENCY_EVAL_ALL_SETUPS"))
USERS = [None, NOBODY] if IS_THOROUGH and os.geteuid() == 0 else [None]
WAYS = {
    f"{way} as nobody" if user else way: (way, user) for user in USERS for way in ("mount", "copy")
}


def pytest_configure(config):
    config.addinivalue_line("markers", "slow_when_copied: it starts a Python for each trial")


@pytest.fixture(params=WAYS)
def project(request, tmp_path):
    way, user = WAYS[request.param]
    if way == "mount":
        require_mounts()
    elif not can_fence():
        pytest.skip("this system can't fence off the real files")
    if way == "copy" and not IS_THOROUGH and request.node.get_closest_marker("slow_when_copied"):
        pytest.skip("this runs under `make setups-test`")
    if user is None:
        return Project(tmp_path, way)
    return request.getfixturevalue("nobodys_project")(way)


@pytest.fixture
def nobodys_project(nobodys_python):
    """Makes a project of a user who is not root."""
    with tempfile.TemporaryDirectory() as folder:
        yield lambda way: Project(folder, way, NOBODY, nobodys_python)


@pytest.fixture(scope="session")
def nobodys_python():
    """A Python that any user can run, and that imports all that ours does."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user, and the other set-ups are not root's")
    ours = sysconfig.get_path("purelib")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for base in filter(None, (sys.executable, shutil.which("python3", path="/usr/bin"))):
            subprocess.run([base, "-m", "venv", "--clear", "--without-pip", folder], check=True)
            site = next(Path(folder).glob("lib/*/site-packages"))
            write(site / "ours.pth", f"import site; site.addsitedir({ours!r})")
            if _works_for_nobody(python := Path(folder, "bin/python")):
                yield python
                return
    pytest.skip("no Python here can be run by another user")


def _works_for_nobody(python):
    trying = [python, "-c", "import agency_eval.worlds.once"]
    try:
        return subprocess.run(trying, user=NOBODY, cwd="/", capture_output=True).returncode == 0
    except PermissionError:
        return False
