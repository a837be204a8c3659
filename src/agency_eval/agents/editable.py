"""Finding the folders of the user's that `pip install -e` has put on Python's path."""

import contextlib
import functools
import os
import re
import shutil
import sys
from pathlib import Path


@functools.cache
def editable_folders(program: str | None = None) -> tuple[str, ...]:
    """List the folders that the Pythons of `site_folders` import from."""
    folders: list[str] = []
    for site in site_folders(program):
        for file in [*site.glob("*.pth"), *site.glob("_*editable*.py")]:
            with contextlib.suppress(OSError):
                folders += _folders_in(file)
    return tuple(dict.fromkeys(folders))


def site_folders(program: str | None) -> list[Path]:
    """List where packages are installed: for this Python, for `program`, and in the project."""
    programs = filter(None, map(shutil.which, ("python", program or sys.executable)))
    prefixes = (*(Path(found).parent.parent for found in programs), Path(".venv"), Path("venv"))
    sites = [Path(folder) for folder in sys.path if folder.endswith("-packages")]
    sites += [site for prefix in prefixes for site in prefix.glob("lib/*/site-packages")]
    return list(dict.fromkeys(site.absolute() for site in sites))


def _folders_in(file: Path) -> list[str]:
    text = file.read_text(encoding="utf-8", errors="replace")
    if file.suffix == ".pth":
        return [line for line in text.splitlines() if line.startswith("/") and os.path.isdir(line)]
    # The finders of setuptools and Hatch hold the path of each package or module.
    paths = re.findall(r"""['"](/[^'"\n]+?)(?:/__init__\.py|\.py)?['"]""", text)
    found = (path for path in paths if os.path.isdir(path) or os.path.isfile(f"{path}.py"))
    return [os.path.dirname(path) for path in found]
