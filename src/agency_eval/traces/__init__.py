"""Statelog events: their types, writing them, and streaming them back."""
