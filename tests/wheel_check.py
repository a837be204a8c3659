"""Install the package as users do, and do the main job outside the checkout. `make wheel-test`."""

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

    def install(*what):
        pinned = "--constraint", ROOT / "constraints.txt"
        call(sys.executable, "-m", "uv", "-q", "pip", "install", "--python", "env", *pinned, *what)

    call(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
    call(sys.executable, "-m", "venv", "--without-pip", "env")
    shutil.copytree(ROOT / "examples", folder / "examples")
    sides = "--agent", "examples/new_agent.py", "--baseline-agent", "examples/old_agent.py"
    flags = "--inputs", "examples/suite.yaml", "--no-cache", "--fail-if", "not-better"
    sources = {"wheel": next(folder.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
    with Server(prefers_an_answer) as server:
        for name, source in sources.items():
            install("--reinstall-package", "agency-eval", source)
            outputs = "--run-id", name, "--report", f"{name}.html"
            call("env/bin/agency", "eval", "compare", *sides, *flags, *outputs, env=server.env)
            call("env/bin/agency-eval", "check", f"{name}-b")
            assert "B is better" in (folder / f"{name}.html").read_text(encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
