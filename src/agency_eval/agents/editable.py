"""Finding the folders of the user's that `pip install -e` has put on Python's path."""

import contextlib
import functools
import os
import re
import shutil
import sys
from pathlib import Path


@functools.cache
def editable_folders() -> tuple[str, ...]:
    """List the folders to import from, for this Python and for the project's own environments."""
    on_path = shutil.which("python") or sys.executable
    prefixes = (sys.prefix, Path(on_path).parent.parent, ".venv", "venv")
    sites = [Path(folder) for folder in sys.path if folder.endswith("-packages")]
    sites += [site for prefix in prefixes for site in Path(prefix).glob("lib/*/site-packages")]
    folders: list[str] = []
    for site in dict.fromkeys(site.absolute() for site in sites):
        for file in [*site.glob("*.pth"), *site.glob("_*editable*.py")]:
            with contextlib.suppress(OSError):
                folders += _folders_in(file)
    return tuple(dict.fromkeys(folders))


def _folders_in(file: Path) -> list[str]:
    text = file.read_text(encoding="utf-8", errors="replace")
    if file.suffix == ".pth":
        return [line for line in text.splitlines() if line.startswith("/") and os.path.isdir(line)]
    # The finders of setuptools and Hatch hold the path of each package or module.
    paths = re.findall(r"""['"](/[^'"\n]+?)(?:/__init__\.py|\.py)?['"]""", text)
    found = (path for path in paths if os.path.isdir(path) or os.path.isfile(f"{path}.py"))
    return [os.path.dirname(path) for path in found]
