"""What a function or a command is given, and what is taken as its answer."""

import pytest

from agency_eval import InputError, check, run
from tests.support.files import write
from tests.support.runs import PYTHON, output, outputs, stored, suite


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("def main(task): return b'hello'", "hello"),
        (
            "import pydantic\nclass Page(pydantic.BaseModel):\n    url: pydantic.HttpUrl\n"
            "def main(task): return Page(url='https://example.com/a')",
            {"url": "https://example.com/a"},
        ),
        (
            "import asyncio, time\nasync def main(task):\n"
            "    asyncio.get_running_loop().run_in_executor(None, time.sleep, 99)\n"
            "    return 'left'",
            "left",
        ),
        ("def main(task): yield from ('he', 'llo')", "hello"),
        ("async def main(task):\n    yield 'he'\n    yield 'llo'", "hello"),
        ("async def main(task): return iter(['he', 'llo'])", "hello"),
        ("def main(task): yield from (b'\\xc3', b'\\xa9')", "é"),
    ],
    ids=["bytes", "pydantic", "a thread left", "generator", "async generator", "iterator", "split"],
)
def test_what_a_function_gives_is_its_answer(source, answer):
    write("agent.py", source)
    assert run("agent.py", suite("a"), run_id="r", timeout=20).ok_count == 1
    assert output() == answer


def test_a_stream_that_breaks_off_is_a_failure():
    write("agent.py", "def main(task):\n    yield 'half'\n    raise OSError('cut')")
    assert run("agent.py", suite("a")).inputs[0].error_message == "OSError: cut"


@pytest.mark.parametrize(
    ("kind", "reading"), [("", "list(search())"), ("async ", "[x async for x in search()]")]
)
def test_a_generator_tools_call_ends_when_it_does(kind, reading):
    write(
        "agent.py",
        f"""
from agency_eval import statelog
@statelog.tool
{kind}def search():
    yield "first"
    raise ValueError("index is down")
{kind}def main(task):
    try: {reading}
    except ValueError: return "sorry"
""",
    )
    run("agent.py", suite("a", checks=[{"noErrors": True}]), run_id="r")
    assert "index is down" in check("r").per_input[0].results[0].detail


def test_the_duration_is_the_whole_call_without_the_imports():
    write(
        "agent.py",
        """
import time
from agency_eval import statelog
time.sleep(1.5)
def main(task):
    statelog.eval_output("early")
    time.sleep(0.3)
""",
    )
    run("agent.py", suite("a", checks=[{"maxDurationMs": 200}]), run_id="r")
    assert 300 <= stored()["durationMs"] < 1500
    assert check("r").per_input[0].results[0].status == "failed"


AWKWARD_TASKS = ["--help", "-x", "é" * 70_000]


@pytest.mark.parametrize("task", AWKWARD_TASKS, ids=["help", "flag", "long"])
def test_a_task_that_an_argument_can_not_carry_is_refused_before_running(task):
    with pytest.raises(InputError, match=r"the input q1 can't be given.*--agent-stdin"):
        run(agent_cmd="echo {task}", inputs=suite("fine", task))


def test_any_task_reaches_a_command_on_stdin(cli):
    cli(
        "run",
        "--agent-cmd",
        "cat",
        "--agent-stdin",
        "--inputs",
        suite(*AWKWARD_TASKS),
        "--run-id",
        "r",
    )
    assert outputs(2) == AWKWARD_TASKS[:2]
    assert output("q2").startswith("ééé")


@pytest.mark.parametrize("words", ["-- {task}", "--task={task}"])
def test_a_dash_is_safe_where_it_can_not_be_an_option(words):
    write("agent.py", "import sys\nprint(sys.argv[-1].removeprefix('--task='))")
    run(agent_cmd=f"{PYTHON} agent.py {words}", inputs=suite("--help"), run_id="r")
    assert output() == "--help"
