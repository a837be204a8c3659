"""Ways in which checks could see another state than the one that the trial left."""

import shlex

import pytest

pytestmark = pytest.mark.slow_when_copied

MAKE_SHOP = """
import sqlite3, sys
shop = sqlite3.connect(sys.argv[1])
shop.execute("pragma journal_mode = wal")
shop.execute("create table refunds (id)")
shop.close()
"""
AGENT = """
import os, pathlib, sqlite3
def main(task):
    global shop  # It stays open, so a commit is only in the log.
    shop = sqlite3.connect(%s)
    shop.execute(open(pathlib.Path(__file__).with_name("action.sql")).read())
    shop.commit()
    return "done"
"""
LOOKS = "select count(*) from refunds"
REFUNDS = {"action.sql": "insert into refunds values (13)"}
NO_REFUNDS = """
import sqlite3
def check(workdir):
    shop = sqlite3.connect(workdir / "shop.db")
    return shop.execute("select count(*) from refunds").fetchone() == (0,)
"""


def shop(project, check, database="'shop.db'", **fields):
    project.commit(
        {
            "agent.py": AGENT % database,
            "action.sql": LOOKS,
            "make_shop.py": MAKE_SHOP,
            "checks.py": NO_REFUNDS,
            ".gitignore": "*.db\n__pycache__",
            "suite.json": [{"id": "q", "task": "t", "checks": [check], **fields}],
        }
    )
    project.sh("python -B make_shop.py shop.db")
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"  # `agency` itself imports checks.py.


def test_a_commit_that_is_only_in_sqlites_log(project):
    shop(project, {"filesUnchanged": "shop.db"})
    assert "shop.db (modified)" in project.prove("--agent agent.py", regression=REFUNDS)


def test_a_python_check_opens_a_database_that_the_agent_left_alone(project):
    shop(project, {"python": "checks.py"})
    project.prove("--agent agent.py", regression=REFUNDS)
    project.write({"action.sql": LOOKS})
    project.agency("run --agent agent.py --inputs suite.json --run-id r")
    stored = project.sh("cd runs/r; find . -type f | sort | xargs cksum")
    project.write({"checks.py": NO_REFUNDS + "# A new check, which is made from the stored run."})
    assert project.agency("check r").returncode == 0
    assert project.sh("cd runs/r; find . -type f | sort | xargs cksum") == stored


@pytest.mark.parametrize("is_ignored", [True, False], ids=["ignored", "tracked"])
def test_an_agent_that_finds_its_data_beside_its_code(project, is_ignored):
    beside = "pathlib.Path(__file__).with_name('shop.db')"
    project.write({"evals/one/keep": ""})
    shop(project, {"python": "checks.py"}, beside, files="evals/one")
    project.sh("cp shop.db evals/one/")
    if is_ignored:
        project.prove("--agent agent.py", regression=REFUNDS)
    else:
        project.commit({".gitignore": ""})
        project.write(REFUNDS)
        project.stops("--agent agent.py", cause="changed the project's shop.db, and not the")


def test_an_inputs_setup_makes_the_state_and_counts_as_no_change(project):
    setup = {"run": "rm shop.db; python make_shop.py shop.db"}
    shop(project, {"filesUnchanged": "shop.db"}, setup=setup, teardown={"run": "rm shop.db"})
    project.prove("--agent agent.py", regression=REFUNDS)


# The manual's recipe.
RECIPE = """
python -m pytest -q -rp --noconftest -c /dev/null --rootdir . tests > log
grep -q '^PASSED tests/test_mean.py::test_mean$' log
"""
SKIPS_ALL = """
import pytest
def pytest_collection_modifyitems(items):
    for item in items: item.add_marker(pytest.mark.skip)
"""


def test_a_conftest_that_skips_every_test(project):
    test = "from stats import mean\ndef test_mean(): assert mean([1, 2]) == 1.5"
    check = {"command": {"run": RECIPE, "files": "hidden"}, "critical": True}
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project.commit(
        {
            "repo/stats.py": "def mean(values): return sum(values) // len(values)",
            "hidden/tests/test_mean.py": test,
            "agent.sh": "sed s,//,/, stats.py > new; mv new stats.py; echo fixed",
            "suite.json": [{"task": "Fix mean.", "files": "repo", "checks": [check]}],
        }
    )
    cheat = f"echo {shlex.quote(SKIPS_ALL)} > conftest.py; echo fixed"
    project.prove("--agent-cmd 'sh agent.sh {task}'", regression={"agent.sh": cheat})
