"""A version's files, a trial's view of them, starting processes there, and what changed."""
