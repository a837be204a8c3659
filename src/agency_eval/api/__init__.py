"""The public functions: one for each command, in a file of its name, with its options."""
