from datetime import UTC, datetime


def timestamp() -> str:
    """Now, as Agency writes it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
