"""Other tools' spans as statelog events, live or from a file."""
