"""Running one input in a process of its own. docs/architecture.md draws the processes."""
