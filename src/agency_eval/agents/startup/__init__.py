"""What a Python command of a baseline runs as it starts."""
