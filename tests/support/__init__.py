"""Servers and files that the tests and the benchmarks share."""
