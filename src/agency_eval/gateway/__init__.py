"""Passing, recording, metering and sharing an agent's model calls."""
