"""Test with the lowest versions that pyproject.toml allows. `make floors-test`."""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOOLS = ["pytest", "pytest-timeout", "pytest-xdist", "hypothesis", "trustme"]
CONTRACT = [f"tests/models/test_{name}.py" for name in ("providers", "services", "connection")]
# Between them these reach every library, and they are quick.
OTHERS = [
    "tests/analysis/test_significance.py",
    "tests/api/test_rank_and_calibrate.py",
    "tests/checks/test_checks.py",
    "tests/core/test_prices.py",
    "tests/reading/test_results_of_other_tools.py",
    "tests/reading/test_suites_of_other_tools.py",
    "tests/runs/test_cluster.py::test_a_run_leaves_nothing_on_the_scheduler",
    "tests/runs/test_keys.py::test_an_env_file_among_an_inputs_files_is_usable_and_not_stored",
    "tests/runs/test_suites.py",
    "tests/test_frozen.py",
    "tests/test_private_names.py",
    "tests/traces/test_spans.py",
]


def main(environment):
    def call(*command):
        subprocess.run(command, check=True, cwd=ROOT)

    def install(*what):
        call(*uv, "pip", "install", "--python", environment, *what)

    def install_floors(*extras):
        lowest = "--resolution", "lowest-direct", "--only-binary", ":all:"
        install(*lowest, "-r", "pyproject.toml", *(f"--extra={extra}" for extra in extras))

    def test(*what):
        call(environment / "bin/pytest", "-q", "-p", "no:cacheprovider", *what)

    uv = sys.executable, "-m", "uv", "--quiet"
    call(*uv, "venv", "--python", sys.executable, environment)
    install_floors("cluster", "otel", "vertex")
    install("--no-deps", ".")
    install("--constraint", "constraints.txt", *TOOLS)
    test("--numprocesses", "auto", "-k", "not bedrock", *CONTRACT, *OTHERS)
    install_floors("bedrock")  # It needs a later `anthropic` than the rest does.
    test("-k", "bedrock", *CONTRACT)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "env"))
