"""`agency eval init`."""

import os
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_atomic

AGENT, SUITE = "agent.py", "suite.yaml"

_AGENT = '''\
"""An agent to start from. Put a call to your own in `main`."""

from agency_eval import statelog

POLICIES = {
    "refund": "You can have a refund within 30 days.",
    "shipping": "Shipping takes 3 to 5 working days.",
    "warranty": "The warranty lasts 2 years.",
    "password": "Reset your password under Settings.",
}


@statelog.tool  # Records each call, for the checks, the judge and the report.
def look_up(topic):
    return POLICIES[topic]


def main(task, ignore_case=True):
    """Answer one task. `--param` and `--baseline-param` set the keywords."""
    words = task.lower() if ignore_case else task
    for topic in POLICIES:
        if topic in words:
            return look_up(topic)
    return "I don't know, so I will pass you to a colleague."
'''

_SUITE = """\
# Each input is a task for the agent, with checks on what it said and did. Checks need no model.
# Give an input a `goal`, and a judge also says which version met it better, as in:
#   goal: Give the time limit for a refund, briefly and politely.
# `agency eval schema` prints every key.
inputs:
  - id: refund
    task: Can I get a refund?
    checks: [{contains: 30 days}, {toolCalled: look_up}]
  - id: refund-shouted
    task: I WANT A REFUND
    checks: [{contains: 30 days}]
  - id: refund-terse
    task: Refund, please.
    checks: [{contains: 30 days}]
  - id: shipping
    task: Shipping to Spain takes how long?
    checks: [{contains: 3 to 5}]
  - id: shipping-shouted
    task: WHY IS SHIPPING SO SLOW
    checks: [{contains: 3 to 5}]
  - id: warranty
    task: Warranty on a kettle?
    checks: [{contains: 2 years}]
  - id: warranty-title
    task: Is There A Warranty?
    checks: [{contains: 2 years}]
  - id: password
    task: Password lost. What now?
    checks: [{contains: Settings}]
  - id: password-shouted
    task: MY PASSWORD DOESN'T WORK
    checks: [{contains: Settings}]
  - id: off-topic
    task: What is the capital of Peru?
    checks: [{contains: colleague}, {toolNotCalled: look_up}]
"""


def init(folder: StrPath = os.curdir) -> list[Path]:
    """Write an agent and a suite to start from, and return their paths. It overwrites nothing.

    Args:
        folder: Where to write them. It is made if it is not there.

    Example:
        agent, suite = init("evals")
    """
    files = {Path(folder, AGENT): _AGENT, Path(folder, SUITE): _SUITE}
    for path in filter(os.path.lexists, files):
        raise InputError(
            f"{path}: already exists, so nothing was written. Name another folder, as in "
            f"`agency eval init {'starter' if Path(folder).name == 'evals' else 'evals'}`."
        )
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: can't be made: {error.strerror}. Name another.") from None
    for path, text in files.items():
        write_atomic(path, text.encode())
    return list(files)
