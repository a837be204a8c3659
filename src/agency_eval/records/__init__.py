"""Eval records: building one from events, reading one, and its final response."""
