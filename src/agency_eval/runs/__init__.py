"""Suites, agents, executing them, and run directories."""
