"""Install the wheel in an empty environment, and do the main job there. `make wheel-test`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.server import Server, section, vote

ROOT = Path(__file__).parent.parent


def prefers_an_answer(call):
    return vote("B" if "our website" in section(call.user, "Response A") else "A")


def main(folder):
    def call(*command, env=None):
        subprocess.run(command, check=True, cwd=folder, env=os.environ | (env or {}))

    call(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
    call(sys.executable, "-m", "venv", "env")
    call(
        "env/bin/pip",
        "install",
        "--quiet",
        "--constraint",
        ROOT / "constraints.txt",
        *folder.glob("*.whl"),
    )
    shutil.copytree(ROOT / "examples", folder / "examples")
    agency = "env/bin/agency", "eval"
    for name in ("old", "new"):
        call(
            *agency,
            "run",
            "--agent",
            f"examples/{name}_agent.py",
            "--inputs",
            "examples/suite.yaml",
            "--run-id",
            name,
        )
    call("env/bin/agency-eval", "check", "runs/new")
    with Server(prefers_an_answer) as server:
        flags = (
            "--judge",
            "openai",
            "--no-cache",
            "--fail-if",
            "not-better",
            "--report",
            "report.html",
        )
        call(*agency, "judge", "runs/old", "runs/new", *flags, env=server.env)
        sides = "--agent", "examples/new_agent.py", "--baseline-agent", "examples/old_agent.py"
        call(*agency, "compare", *sides, "--inputs", "examples/suite.yaml", *flags, env=server.env)
    assert "B is better" in (folder / "report.html").read_text(encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
