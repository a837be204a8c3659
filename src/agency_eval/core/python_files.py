"""Loading a function that the user names as `FILE:FUNCTION`."""

import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType


def split_reference(reference: str) -> tuple[str, str | None]:
    """The file or module, and the function's name. A drive letter's colon is no separator."""
    found = re.fullmatch(r"(.{2,}|\W):([^\W\d][\w.]*)", reference, re.S)
    is_path_on_drive = found and found[2].endswith(".py")
    return (found[1], found[2]) if found and not is_path_on_drive else (reference, None)


def import_root(file: Path) -> Path:
    """The folder from which `file` and its package, if it is in one, can be imported."""
    root = file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    return root


def import_file(file: Path) -> ModuleType:
    """Run `file` as a module that can import its neighbours, by name or relatively."""
    root = import_root(file)
    sys.path[:0] = [path for path in {str(root): 0, str(file.parent): 0} if path not in sys.path]
    name = ".".join(file.relative_to(root).with_suffix("").parts)
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python file")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module
