"""Poetry names an environment after the project's path, so in a copy it would make an empty one."""

import os
import shutil
import subprocess


def poetry_variables(folder: str, *, has_setup: bool) -> dict[str, str]:
    """Return the variables with which `poetry run` finds its environment from a copied world."""
    if not (os.path.exists(f"{folder}/poetry.lock") and shutil.which("poetry")):
        return {}
    if "VIRTUAL_ENV" in os.environ or os.path.isdir(f"{folder}/.venv"):
        return {}
    if has_setup:
        return {"POETRY_VIRTUALENVS_IN_PROJECT": "true"}
    asked = subprocess.run(
        ["poetry", "env", "info", "--path"], cwd=folder, capture_output=True, text=True
    )
    path = asked.stdout.strip()
    return {"VIRTUAL_ENV": path} if asked.returncode == 0 and os.path.isdir(path) else {}
