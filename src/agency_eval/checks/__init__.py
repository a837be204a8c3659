"""Assertions and metrics on a transcript."""
