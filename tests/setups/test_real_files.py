"""Ways in which a trial could change a real file, or see what it must not."""

import json
import socket
import threading

from tests.setups.project import SUITE

SH = "--agent-cmd 'sh agent.sh {task}'"


def test_a_large_ignored_database_beside_the_current_folder(project):
    agent = "echo $1 > ../data/shop.db; echo %s"
    project.commit({"app/agent.sh": agent % "good", "app/suite.json": SUITE, ".gitignore": "data"})
    project.sh("mkdir data; truncate -s 60M data/shop.db")
    project.here = project.root / "app"
    project.prove(SH, regression={"app/agent.sh": agent % "bad"})


def test_a_cache_in_the_temporary_or_home_folder(project):
    agent = """
for cache in "$TMPDIR/answer" ~/.cache/bot/answer; do
  test -f $cache && exec cat $cache
done
mkdir -p ~/.cache/bot
tee "$TMPDIR/answer" ~/.cache/bot/answer < prompt.txt
"""
    project.sh("mkdir -p ~/.cache/bot")
    project.commit({"agent.sh": agent, "prompt.txt": "good"})
    project.prove(SH, regression={"prompt.txt": "bad"})


def test_a_login_can_be_read_and_a_renewed_one_is_the_users(project):
    project.sh("mkdir ~/.codex; echo good > ~/.token; echo old > ~/.codex/auth.json")
    project.commit({"agent.sh": "echo renewed > ~/.codex/auth.json; cat ~/.token"})
    state = project.state
    project.state = lambda: {path: it for path, it in state().items() if "auth.json" not in path}
    assert project.compare(SH).returncode == 0
    assert (project.home / ".codex/auth.json").read_text() == "renewed\n"


def test_hidden_tests_and_the_suite_can_not_be_read(project):
    def hidden(name):
        checks = [{"command": {"run": "sh test.sh", "files": f"hidden/{name}"}}]
        return {"id": name, "task": "t", "checks": checks, "expected": "the-" + "answer"}

    project.commit(
        {
            "suite.json": [hidden("one"), hidden("two")],
            "hidden/one/test.sh": "grep good said  # the-" + "answer",
            "hidden/two/test.sh": "true  # the-" + "answer",
            "prompt.txt": "good",
            "agent.sh": f"""
git log -p --all > history
grep -rsl "the-ans""wer" . {project.folder} && exit 1
tee said < prompt.txt
""",
        }
    )
    flags = f"{SH} --only one"
    project.prove(flags, regression={"prompt.txt": "bad"}, copy_stops="used the real")
    project.write({"agent.sh": "git log -p --all | grep -r the-ans[w]er - . || echo good > said"})
    project.commit()
    assert project.compare(flags).returncode == 0


def test_an_inputs_files_have_no_later_history(project):
    repository = """
mkdir -p evals/repo; cd evals/repo; git init -q
echo broken > code; git add .; git commit -qm first; git tag v1
git checkout -qb fix; echo the-fix > code; git commit -qam fix; git tag v2; git checkout -q main
"""
    project.sh(repository)
    agent = """
test "$(git log --format=%%s; git tag; git status --short)" = "$(printf 'first\\nv1')" || exit 1
git cat-file --batch-all-objects --batch | grep -q the-fix && exit 1
echo %s
"""
    suite = [SUITE[0] | {"files": "evals/repo"}]
    project.commit({"suite.json": suite, "agent.sh": agent % "good", ".gitignore": "evals"})
    project.prove(SH, regression={"agent.sh": agent % "bad"})


def test_the_socket_of_a_local_service_still_connects(project):
    path = str(project.tmp / "db.sock")
    agent = f"""
import socket
def main(task):
    link = socket.socket(socket.AF_UNIX)
    link.connect({json.dumps(path)})
    return link.recv(9).decode()
"""
    project.commit({"agent.py": agent})
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(path)
        service.listen()

        def answer_twice():
            for _ in "ab":
                with service.accept()[0] as client:
                    client.sendall(b"good")

        threading.Thread(target=answer_twice, daemon=True).start()
        assert project.compare("--agent agent.py").returncode == 0
