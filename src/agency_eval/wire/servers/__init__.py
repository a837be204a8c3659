"""The protocols that agents' own servers speak, one in each file."""
