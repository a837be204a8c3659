"""Asking a model to prefer or to rate: prompts, replies and samples."""
