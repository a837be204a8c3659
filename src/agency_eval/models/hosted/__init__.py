"""Judges behind an HTTP API. Each file knows one wire format."""
