"""Errors, limits, settings, reading users' files, and atomic writes."""
