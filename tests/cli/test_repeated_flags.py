"""No flag is dropped in silence, and nothing that is printed is a command to a CI service."""

import click
import pytest

from agency_eval.cli.main import COMMANDS, eval_group
from tests.support.files import make_run


def parsed(name, *args):
    command = eval_group.get_command(None, name)
    return command.make_context(name, list(args)).params


def single_flags(command):
    """Yield each flag that takes one value, with two that it accepts."""
    for flag in command.params:
        is_repeatable = "epeat" in (getattr(flag, "help", None) or "")
        if not isinstance(flag, click.Option) or flag.hidden or is_repeatable:
            continue
        if flag.secondary_opts:
            yield [flag.opts[-1], flag.secondary_opts[-1]]
        elif not flag.is_flag:
            values = [*getattr(flag.type, "choices", ()), "1", "2"]
            yield [f"{flag.opts[-1]}={value}" for value in values[:2]]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_that_takes_one_value_refuses_two(name):
    for args in single_flags(eval_group.get_command(None, name)):
        with pytest.raises(click.UsageError, match="is given 2 times"):
            parsed(name, *args)


def test_a_key_is_given_one_value():
    with pytest.raises(click.UsageError, match="--param gives model two values"):
        parsed("run", "--param", "model=a", "--param", "model=b")


def test_the_same_value_twice_drops_nothing():
    given = parsed("run", *["--param", "k=1", "--trials", "2", "--resume"] * 2)
    assert (given["params"], given["trials"], given["timeout"]) == ({"k": 1}, 2, None)


def test_an_id_is_never_a_command_to_ci(cli):
    ids = ["::error::one", "a ##[error]two", "##vso[task.complete]"]
    make_run("a", dict.fromkeys(ids, "no"), checks=[{"contains": "yes"}])
    printed = cli("check", "a").stdout
    assert "error::one" in printed
    assert not [line for line in printed.splitlines() if line.strip().startswith("::")]
    assert "##[" not in printed
    assert "##vso[" not in printed
