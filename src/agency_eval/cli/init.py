import os
import shlex

import click

from agency_eval.api.init import AGENT, SUITE, init
from agency_eval.cli.help import command_named
from agency_eval.cli.output import say


@command_named("init", "", "evals")
@click.argument("folder", default=os.curdir)
def command(folder: str) -> None:
    """Write a small suite and an agent to start from. It overwrites nothing."""
    written = init(folder)
    go_there = (
        "" if os.path.samefile(folder, os.curdir) else f"  cd {shlex.quote(_plain(folder))}\n"
    )
    say(
        f"Wrote {' and '.join(map(str, written))}.\n\n"
        "Next, compare the agent with a worse version of itself. This needs no key:\n\n"
        f"{go_there}  agency eval compare --agent {AGENT} --inputs {SUITE} "
        "--baseline-param ignore_case=false\n\n"
        f"Then call your own agent in {AGENT}, and put your own tasks in {SUITE}."
    )


def _plain(folder: str) -> str:
    """Keep `cd` from taking a folder's name for a flag."""
    return os.path.join(os.curdir, folder) if folder.startswith("-") else folder
