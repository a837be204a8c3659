"""Skipping what this machine can't do."""

import os

import pytest

from agency_eval import InputError
from agency_eval.worlds.isolation import choose_isolation


def require_mounts():
    try:
        choose_isolation("mount", [os.getcwd()])
    except InputError as error:
        pytest.skip(str(error))
