"""The digest of a JSON value. Caches and stored runs hold these, so it must never change."""

import hashlib

from agency_eval.core import json_text


def json_digest(value: object) -> bytes:
    """Return the SHA-256 of a value's JSON text, with its keys in their given order."""
    return hashlib.sha256(json_text.encode(value)).digest()
