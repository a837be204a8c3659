"""The `agent_eval` fixture. It imports the rest of the package only for a test that uses it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from agency_eval.testing import AgentEval


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("agency-eval").addoption(
        "--save-baselines",
        action="store_true",
        help="Make agent_eval.no_worse_than save each test's record as its baseline.",
    )


@pytest.fixture
def agent_eval(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> "Iterator[AgentEval]":
    """Traces the agent that the test calls, and makes assertions about its record."""
    from agency_eval import statelog
    from agency_eval.testing import AgentEval

    path = tmp_path_factory.mktemp("agent_eval") / "test.statelog.jsonl"
    with statelog.trace(path):
        yield AgentEval(path, request.path.parent, request.config.getoption("save_baselines"))
