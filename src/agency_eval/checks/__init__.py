"""Assertions on a record and its trace."""
