"""Keeping the keys in the environment out of error messages and logs."""

import os
import re

KEY_MARK = "[key removed]"
_SECRET_NAME = re.compile(r"((API|ACCESS|SECRET|PRIVATE)_?KEY|TOKEN|SECRET|PASSWORD)$", re.I)
_SHORTEST_SECRET = 12  # Anything shorter is a placeholder, and may be an ordinary word.


def secret_values() -> list[str]:
    values = (os.environ[name].strip() for name in os.environ if _SECRET_NAME.search(name))
    return [value for value in values if len(value) >= _SHORTEST_SECRET]


def without_secrets(text: str) -> str:
    for secret in secret_values():
        text = text.replace(secret, KEY_MARK)
    return text
