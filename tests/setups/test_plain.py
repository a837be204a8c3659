"""The plainest projects: a function, a script, and an agent that writes beside itself."""

import pytest

READS_PROMPT = "def main(task): return open('prompt.txt').read()"


def test_a_function_and_its_prompt(project):
    project.commit({"agent.py": READS_PROMPT, "prompt.txt": "good"})
    project.prove("--agent agent.py", regression={"prompt.txt": "bad"})


def test_a_script_that_writes_to_ignored_data(project):
    script = "#!/bin/sh\necho $1 >> data/orders.txt\necho %s"
    project.commit({"agent.sh": script % "good", ".gitignore": "data/", "data/orders.txt": "1\n"})
    project.prove("--agent-cmd './agent.sh {task}'", regression={"agent.sh": script % "bad"})


def test_a_tool_that_lost_its_executable_bit(project):
    project.commit({"agent.sh": "./tool || echo bad", "tool": "#!/bin/sh\necho good"})
    project.prove("--agent-cmd 'sh agent.sh {task}'", regression={}, rebuild="chmod -x tool")


def test_the_proof_notices_a_real_file_that_changed(project):
    project.commit({"agent.sh": "echo $1 | tee -a data/orders.txt", "data/orders.txt": ""})
    with pytest.raises(AssertionError, match=r"orders\.txt"):
        project.agency("run --agent-cmd 'sh agent.sh {task}' --inputs suite.json --link data")
