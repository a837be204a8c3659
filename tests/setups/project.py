"""A set-up: a small real project, with a planted regression and an unchanged twin.

    def test_a_prompt(project):
        project.commit({"agent.py": AGENT, "prompt.txt": "good"})
        project.prove("--agent agent.py", regression={"prompt.txt": "bad"})

Unless the project brings a `suite.json`, its suite has one input, whose answer must say "good".
"""

import hashlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.files import write

SUITE = [{"id": "q", "task": "hello", "checks": [{"contains": "good"}]}]
# These would lead a set-up to the real home folder, or to another environment.
OWN = re.compile("XDG_|CLAUDE|CODEX|HF_HOME|UV_|npm_config_|VIRTUAL_ENV|PYTHONDONTWRITEBYTECODE")
GIT_SETTINGS = "[user]\nname = t\nemail = t@example.com\n[init]\ndefaultBranch = main\n"


class Project:
    """A git repository, and the home and temporary folders of the user who works on it."""

    def __init__(self, folder, isolation, user=None, python=sys.executable):
        self.isolation, self.user, self.python = isolation, user, str(python)
        self.folder = Path(folder).resolve()
        self.root, self.home, self.tmp = (self.folder / x for x in ("project", "home", "tmp"))
        self.here = self.root
        """The folder that commands are run in."""
        for each in (self.root, self.home, self.tmp):
            each.mkdir()
        write(self.home / ".gitconfig", GIT_SETTINGS)
        self.env = {name: value for name, value in os.environ.items() if not OWN.match(name)}
        self.env |= {"HOME": str(self.home), "TMPDIR": str(self.tmp)}
        self.put_on_path(Path(self.python).parent)
        self.write({"suite.json": SUITE})
        self.sh("git init -q")

    def put_on_path(self, folder):
        self.env["PATH"] = f"{self.root / folder}{os.pathsep}{self.env['PATH']}"

    def write(self, files):
        """Write texts or JSON values by path. A script is executable, and None removes a file."""
        for name, content in files.items():
            if content is None:
                (self.root / name).unlink()
            else:
                path = write(self.root / name, content)
                path.chmod(0o755 if str(content).startswith("#!") else 0o644)

    def commit(self, files=None):
        self.write(files or {})
        self.sh("git add -A && git commit -q --allow-empty -m work")

    def sh(self, command):
        """Run a shell command in the project, as its user would by hand."""
        done = self._run(["sh", "-ec", command])
        assert done.returncode == 0, done.stdout
        return done.stdout

    def agency(self, arguments):
        """Run `agency eval`, and prove that it changed no real file outside `runs/`."""
        before = self.state()
        done = self._run([self.python, "-P", "-m", "agency_eval", *shlex.split(arguments)])
        assert "Traceback" not in done.stdout, done.stdout
        changed = sorted({path for path, _ in self.state().items() ^ before.items()})
        assert not changed, f"real files were changed: {changed}"
        return done

    def compare(self, flags):
        """Gate today's files against the last commit."""
        gate = f"--baseline main --fail-if worse --isolation {self.isolation}"
        return self.agency(f"compare --inputs suite.json {gate} {flags}")

    def stops(self, flags, cause):
        """Prove that the gate gives no result, and that its message fits the pattern `cause`."""
        done = self.compare(flags)
        assert done.returncode in (2, 3), done.stdout
        assert re.search(cause, done.stdout), done.stdout

    def prove(self, flags, regression, rebuild=None, copy_stops=None):
        """Prove that the gate passes the unchanged project, and fails it with the regression.

        `rebuild` is the command that a user would run after editing. `copy_stops` is the cause with
        which the copied way must stop, if it can't run this project. Returns the second output.
        """
        if copy_stops and self.isolation == "copy":
            self.write(regression)
            return self.stops(flags, copy_stops)
        twin = self.compare(flags)
        assert twin.returncode == 0, twin.stdout
        self.write(regression)
        if rebuild:
            self.sh(rebuild)
        planted = self.compare(flags)
        assert planted.returncode == 1, planted.stdout
        return planted.stdout

    def state(self):
        """Describe every file of the project, the home folder and the temporary folder."""
        found = {}
        for folder, folders, files in os.walk(self.folder):
            folders[:] = [name for name in folders if Path(folder, name) != self.here / "runs"]
            for path in (Path(folder, name) for name in folders + files):
                found[str(path)] = _description(path)
        return found

    def _run(self, words):
        as_user = {}
        if self.user is not None:
            subprocess.run(["chown", "-hR", f"{self.user}:{self.user}", self.folder], check=True)
            as_user = {"user": self.user, "group": self.user, "extra_groups": []}
        return subprocess.run(
            words,
            **as_user,
            cwd=self.here,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=280,
        )


def _description(path):
    if path.is_symlink():
        return os.readlink(path)
    status = path.stat()
    if not path.is_file():
        return status.st_mode
    return status.st_mode, status.st_mtime_ns, hashlib.sha256(path.read_bytes()).hexdigest()
