"""Calling a function, a command or a URL, and holding a conversation with it."""
