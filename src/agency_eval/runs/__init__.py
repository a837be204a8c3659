"""Executing trials, here or on a cluster, and the run directory."""
