"""A trial does what the agent does by hand, and touches nothing else."""

import os
import resource
import socketserver
import sys
import threading
from pathlib import Path

import pytest

from agency_eval import check, run
from tests.support.files import read, write
from tests.support.runs import PYTHON, all_bytes, commit_all, git, output, outputs, stored, suite
from tests.support.worlds import require_mounts

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere nothing is forked")


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


@pytest.fixture
def library(outside, monkeypatch):
    """Writes a module where installed libraries are."""
    monkeypatch.setenv("PYTHONPATH", str(outside / "site-packages"))
    return lambda name, text: write(outside / "site-packages" / f"{name}.py", text)


@pytest.fixture
def echo_port():
    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                self.wfile.write(b"%d %s" % (self.client_address[1], line))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.mark.parametrize("opened_by", ["the agent", "a library"])
def test_a_socket_opened_on_import_is_not_shared(opened_by, echo_port, library):
    opening = f"import socket\nlink = socket.create_connection(('127.0.0.1', {echo_port}))\n"
    library("linked", opening)
    write(
        "agent.py",
        (opening if opened_by == "the agent" else "from linked import link\n")
        + "def main(task):\n    link.sendall(task.encode() + b'\\n')\n"
        + "    return link.recv(99).decode().split()",
    )
    tasks = [f"t{n}" for n in range(12)]
    run("agent.py", suite(*tasks), run_id="r", parallel=4)
    assert [task for _, task in outputs(12)] == tasks
    assert len({port for port, _ in outputs(12)}) == 12


def test_an_openai_client_used_on_import_gives_each_trial_its_own_answer(server):
    server.respond, server.latency = lambda call: {"echo": call.user}, 0.02
    write(
        "agent.py",
        """
import openai
client = openai.OpenAI()
def main(task):
    reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": task}])
    return reply.choices[0].message.content
main("warm up")
""",
    )
    run("agent.py", suite(*"abcdefgh"), run_id="r", parallel=4)
    assert outputs(8) == [f'{{"echo": "{task}"}}' for task in "abcdefgh"]


def test_random_numbers_are_those_of_a_fresh_process(library):
    library("dice", "import random\nloose, fixed = random.Random(), random.Random(7)")
    write(
        "agent.py",
        """
import random, dice, numpy.random
own, seeded = random.Random(), random.Random(7)
def main(task):
    return [x.random() for x in (own, dice.loose, random, numpy.random, seeded, dice.fixed)]
""",
    )
    run("agent.py", suite(*"abc"), run_id="r")
    assert [len(set(draws)) for draws in zip(*outputs(3), strict=True)] == [3, 3, 3, 3, 1, 1]


def test_a_buffered_log_and_exit_handlers_are_not_lost(outside):
    write(
        "agent.py",
        f"""
import atexit
log = open({str(outside / "log")!r}, "a")
def main(task):
    log.write(task)
    atexit.register(log.write, "!")
    return task
""",
    )
    run("agent.py", suite(*"abc"), link=outside)
    assert (outside / "log").read_text() == "a!b!c!"


@linux_only
@pytest.mark.parametrize(
    ("options", "own", "libraries"),
    [({}, 4, 2), ({"shared_imports": True}, 2, 2), ({"fresh_imports": True}, 4, 4)],
    ids=["libraries once", "all once", "none once"],
)
def test_what_is_imported_for_each_trial(options, own, libraries, outside, library):
    require_mounts()
    noting = f"with open({str(outside / 'imports')!r}, 'a') as log: log.write(%r)\n"
    library("heavy", noting % "L")
    write(
        "agent.py",
        noting % "A" + "import heavy\nseen = []\ndef main(task): return seen.append(task) or seen",
    )
    run("agent.py", suite(*"abc"), run_id="r", link=outside, **options)
    assert outputs(3) == [["a"], ["b"], ["c"]]
    assert (outside / "imports").read_text().count("A") == own  # One is a trial run of imports.
    assert (outside / "imports").read_text().count("L") == libraries


def test_a_library_sees_the_variables_that_the_agent_sets_before_importing_it(library):
    library("tuned", "import os\nLEVEL = os.environ.get('LEVEL')")
    write(
        "agent.py",
        "import os\nos.environ['LEVEL'] = 'high'\nimport tuned\nmain = lambda _: tuned.LEVEL",
    )
    run("agent.py", suite("a"), run_id="r")
    assert output() == "high"


def test_trials_see_the_project_and_change_only_their_own_copy():
    write("docs/a.md", "A")
    write("docs/b.md", "B")
    write("data/ignored.txt", "data")
    write(".gitignore", "data/")
    write(
        "bot/agent.py",
        """
import glob, os, pathlib, shutil
def main(task):
    seen = [sorted(glob.glob("docs/*")), open("docs/a.md").read(), open("data/ignored.txt").read()]
    seen.append(sorted(os.listdir(os.path.dirname(__file__))))
    open("docs/a.md", "w").write(task)
    open("docs/new.md", "w").write(task)
    pathlib.Path(__file__).with_name("memory.txt").write_text(task)
    shutil.rmtree("data")
    return seen
""",
    )
    inputs = suite(*"wxyz")
    commit_all()
    run("bot/agent.py", inputs, run_id="r", parallel=2)
    assert [seen[:3] for seen in outputs(4)] == [[["docs/a.md", "docs/b.md"], "A", "data"]] * 4
    assert not any("memory.txt" in seen[3] for seen in outputs(4))
    assert git("status", "--porcelain") == ""
    assert Path("data/ignored.txt").read_text() == "data"
    assert Path("runs/r/inputs/q1/workdir/docs/new.md").read_text() == "x"
    assert stored()["changedFiles"] == {
        "bot/memory.txt": "added",
        "data/ignored.txt": "deleted",
        "docs/a.md": "modified",
        "docs/new.md": "added",
    }


@pytest.mark.parametrize(
    "command", ["sh -c 'cat conf.txt' {task}", f"{PYTHON} show.py --dir docs {{task}}"]
)
def test_a_command_finds_the_projects_files(command):
    write("conf.txt", "found")
    write("docs/found", "")
    write("show.py", "import os, sys\nprint(*os.listdir(sys.argv[2]))")
    run(agent_cmd=command, inputs=suite("a"), run_id="r")
    assert output() == "found"


def test_files_above_the_project_are_not_changed_either(monkeypatch):
    require_mounts()
    write("shared/prompt.txt", "original")
    write(
        "app/agent.py",
        "def main(task):\n    text = open('../shared/prompt.txt').read()\n"
        "    open('../shared/prompt.txt', 'w').write(task)\n    return text",
    )
    monkeypatch.chdir("app")
    run("agent.py", suite("a", "b"), run_id="r")
    assert outputs(2) == ["original", "original"]
    assert Path("../shared/prompt.txt").read_text() == "original"


def test_with_cwd_trials_work_in_that_folder():
    write("agent.py", "def main(task): return open('made', 'a').write(task)")
    run("agent.py", suite("a", "b"), cwd=".")
    assert Path("made").read_text() == "ab"


@pytest.mark.parametrize("fields", [{}, {"files": "seed"}, {"files": "."}])
def test_an_agent_can_not_commit_to_the_users_repository(fields, monkeypatch):
    write("seed/a.txt", "a")
    write(
        "agent.sh", "git add -A; git -c user.name=a -c user.email=a@b commit -m oops >&2; echo $1"
    )
    inputs, head = suite("a", **fields), commit_all()
    write("draft.txt", "not yet committed")
    monkeypatch.setenv("GIT_DIR", os.path.abspath(".git"))  # As in a hook.
    run(agent_cmd="sh agent.sh {task}", inputs=inputs, run_id="r")
    assert output() == "a"
    assert git("rev-parse", "HEAD") == head
    assert git("status", "--porcelain") == "?? draft.txt"


@pytest.mark.parametrize("fields", [{}, {"files": "seed"}, {"files": "."}])
def test_neither_the_suite_nor_a_run_can_be_read(fields):
    write("seed/a.txt", "a")
    write("agent.sh", f'grep -Rl "the-ans""wer" . {Path.cwd()}; echo searched')
    inputs = suite("a", "b", expected="the-answer", **fields)
    for run_id in ("earlier", "r"):
        run(agent_cmd="sh agent.sh {task}", inputs=inputs, run_id=run_id)
    assert outputs(2) == ["searched", "searched"]


def test_the_project_as_an_inputs_files_works_without_the_run():
    write("notes.txt", "n")
    write("agent.py", "import os\nmain = lambda _: sorted(set(os.listdir()) - {'__pycache__'})")
    run("agent.py", suite("a", "b", files="."), run_id="r")
    assert outputs(2) == [["agent.py", "notes.txt"]] * 2
    assert run(run_id="r", resume=True).ok_count == 2


def test_what_is_left_among_an_inputs_files_is_kept_for_each_trial():
    write("seed/a.txt", "one\n")
    write("agent.py", "def main(task): return open('a.txt', 'a').write('two\\n')")
    run("agent.py", suite("a", files="seed"), run_id="r", trials=2)
    kept = [path.read_text() for path in Path("runs/r/inputs/q0").rglob("a.txt")]
    assert kept == ["one\ntwo\n"] * 2
    assert Path("seed/a.txt").read_text() == "one\n"


@pytest.mark.parametrize(
    "body", ["return 'x' * 3_000_000", "return pathlib.Path('big').write_text('x' * 3_000_000)"]
)
def test_a_trial_that_runs_out_of_disk_is_unfinished(cli, body):
    write(
        "agent.py",
        f"import pathlib\ndef main(task):\n    if task == 'small': return task\n    {body}",
    )
    full = cli(
        *("run", "--agent", "agent.py", "--inputs", suite("small", "big"), "--run-id", "r"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000)),
    )
    assert full.returncode == 3
    assert "--resume r" in full.stderr
    assert read("runs/r/summary.json")["errorCount"] == 0
    assert "2/2 inputs ok" in cli("run", "--resume", "r").stdout


def test_endless_printing_is_capped_and_marked():
    write("agent.py", "def main(task):\n    while True: print('x' * 9999)")
    summary = run("agent.py", suite("a"), run_id="r", timeout=1)
    assert "timed out" in summary.inputs[0].error_message
    assert b"bytes are left out here" in Path("runs/r/inputs/q0/agent/stdout.txt").read_bytes()
    assert len(all_bytes("runs")) < 10_000_000


def test_a_tracer_that_is_made_on_import_does_not_hang_the_forks():
    write(
        "agent.py", "from opentelemetry.sdk import trace\nkept = trace.TracerProvider()\nmain = str"
    )
    assert run("agent.py", suite("a", "b"), shared_imports=True).ok_count == 2


@pytest.mark.parametrize("isolation", ["mount", "copy"])
def test_an_agent_that_replaces_its_dependencies_harms_no_real_one(isolation):
    write("node_modules/deep/a.txt", "mine")
    write("agent.sh", "cd node_modules; rm -rf *; mkdir deep; echo $1 | tee deep/a.txt")
    inputs = suite("a", "b", checks=[{"command": "grep -v mine node_modules/deep/a.txt"}])
    run(agent_cmd="sh agent.sh {task}", inputs=inputs, run_id="r", isolation=isolation)
    assert Path("node_modules/deep/a.txt").read_text() == "mine"
    assert check("r").passed


def test_a_large_folder_of_the_repository_is_not_changed(monkeypatch):
    monkeypatch.setattr("agency_eval.worlds.laying.MOST_PINNED", 3)
    for number in range(9):
        write(f"data/{number}.txt", "real")
    write("app/agent.py", "main = lambda task: open('../data/0.txt', 'w').write(task)")
    commit_all()
    monkeypatch.chdir("app")
    assert run("agent.py", suite("spoilt"), run_id="r").ok_count == 1
    assert Path("../data/0.txt").read_text() == "real"
