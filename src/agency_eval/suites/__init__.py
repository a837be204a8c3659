"""Inputs, and reading them from each form of a suite."""
