"""Times: stamps for results, and the waits that services ask for."""

import contextlib
import time
from collections.abc import Mapping
from datetime import UTC, datetime

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def timestamp() -> str:
    """Return the time now, as Agency writes it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def requested_wait(headers: Mapping[str, str]) -> float | None:
    """Read the seconds that a service's headers ask to be waited, if they ask."""
    import email.utils

    header = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1000
    with contextlib.suppress(ValueError):
        return float(header)
    with contextlib.suppress(ValueError):
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    return None
