"""Requests, replies and streams of the model APIs, and of agents' servers."""
