"""The variables by which a trial's processes find where to record what they do."""

import contextlib
import os
from typing import Any

from agency_eval.core import json_text
from agency_eval.traces.scope import STATELOG_VARIABLE

_AGENCY_CONFIG = "AGENCY_CONFIG_OVERRIDES"


def point_at_statelog(path: str) -> None:
    """Tell this library and Agency's runtime, in this process's children, where to record."""
    os.environ[STATELOG_VARIABLE] = path
    overrides = {}
    with contextlib.suppress(ValueError):
        overrides = json_text.decode_as(os.environ.get(_AGENCY_CONFIG, "{}"), dict[str, Any])
    # An empty host keeps Agency from also sending the events to its service.
    overrides |= {"observability": True, "log": {"logFile": path, "host": ""}}
    os.environ[_AGENCY_CONFIG] = json_text.encode(overrides).decode()
