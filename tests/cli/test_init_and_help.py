import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from agency_eval.cli.main import COMMANDS, eval_group
from tests.support.files import write


@pytest.mark.parametrize("folder", [[], ["my evals"]])
def test_what_init_writes_works_with_the_command_that_it_names(cli, folder):
    done = cli("init", *folder)
    (next_command,) = re.findall(r"^  agency eval (.+)$", done.stdout, re.M)
    assert ("  cd 'my evals'\n" in done.stdout) == bool(folder)
    # A judge that can't be made shows that none is needed.
    compared = cli(
        *shlex.split(next_command), cwd=Path(*folder), env={"AGENCY_EVAL_JUDGE": "no:such"}
    )
    assert compared.returncode == 0, compared.stderr
    assert compared.stdout.startswith("B is better: it passes 100% of trials, against 20%")


@pytest.mark.parametrize("name", ["agent.py", "suite.yaml"])
def test_init_overwrites_nothing(cli, name):
    write(name, "mine")
    done = cli("init")
    assert done.returncode == 2
    assert f"{name}: already exists" in done.stderr
    assert {path.name: path.read_text() for path in Path().iterdir()} == {name: "mine"}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_puts_each_flag_under_a_heading_and_its_examples_parse(name):
    group = click.Context(eval_group, info_name="agency eval")
    command = eval_group.get_command(group, name)
    text = click.Context(command, group, name).get_help()
    assert "\nOther:" not in text
    for option in (p for p in command.params if isinstance(p, click.Option) and not p.hidden):
        assert re.search(rf"^  (-\w, )?{option.opts[-1]}\b", text, re.M)
    examples = re.findall(rf"^  agency eval {name}\b([^>\n]*)", text, re.M)
    assert examples
    for arguments in examples:
        command.make_context(name, shlex.split(arguments), group)


def test_help_imports_nothing_slow():
    code = (
        "import sys; from agency_eval.cli.main import COMMANDS, eval_group\n"
        "for name in COMMANDS: eval_group.main([name, '--help'], standalone_mode=False)\n"
        "sys.exit(' '.join({'numpy', 'scipy', 'openai', 'jinja2', 'rich'} & {*sys.modules}) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
