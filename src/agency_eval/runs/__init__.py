"""Executing trials, here or on a cluster; importing them; and the run directory."""
