"""Finding a local model's files, in a folder or on the Hugging Face hub."""

import contextlib
import os
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.utils.tqdm import disable_progress_bars

from agency_eval.core.messages import notice

# Weights in safetensors only: the other formats are duplicates, and pickles can run code.
_FILES = ["*.json", "*.safetensors", "*.jinja", "*.txt", "*.model"]


def model_folder(name: str) -> str:
    if os.path.isdir(name):
        return name
    with contextlib.suppress(LocalEntryNotFoundError):
        folder = _snapshot(name, local_files_only=True)
        if any(Path(folder).glob("*.safetensors")):
            return folder
    with disable_progress_bars():
        plan = huggingface_hub.snapshot_download(
            name, allow_patterns=_FILES, ignore_patterns="*/*", dry_run=True
        )
    size = sum(file.file_size or 0 for file in plan if file.will_download)
    notice(
        f"Downloading {name} ({size / 1e9:.1f} GB, "
        f"once) to {huggingface_hub.constants.HF_HUB_CACHE}"
    )
    return _snapshot(name, local_files_only=False)


def _snapshot(name: str, *, local_files_only: bool) -> str:
    return huggingface_hub.snapshot_download(
        name, allow_patterns=_FILES, ignore_patterns="*/*", local_files_only=local_files_only
    )
