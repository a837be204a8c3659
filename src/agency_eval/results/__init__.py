"""The stored form of each result."""
