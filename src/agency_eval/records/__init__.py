"""Turning events into an eval record and a transcript."""
