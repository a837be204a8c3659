from datetime import UTC, datetime

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def timestamp() -> str:
    """Now, as Agency writes it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
