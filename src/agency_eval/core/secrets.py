"""Keeping keys out of messages, logs, runs and prompts."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping

KEY_MARK = "[key removed]"
_SHORTEST_SECRET = 12  # Anything shorter is a placeholder, and may be an ordinary word.
_SECRET_NAME = (
    r"(?i)(KEYS?|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(^|_)(PASS|PAT|AUTH))($|[_\d])"
)
_NAME_OF_A_SETTING = r"(?i)_(FILE|PATH|DIR|URL|URI|NAME|TYPE|MODE|SOCK|PREFIX|HOST|DOMAIN)$"
_KEY_SHAPE = (
    r"(sk|pk|rk|gh[pousr]|github_pat|xox[abp]|hf|gsk|xai)[-_]\S{16,}|(AKIA|AIza|eyJ)\S{16,}"
)
_KEY_STARTS = [
    "sk-",
    "sk_",
    "rk_",
    "xai-",
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "xox",
    "hf_",
    "gsk_",
    "AKIA",
    "AIza",
    "eyJ",
]
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"  # In JSON, a line starts after an n.
# For each, a text that it needs, which is quick to look for, and what to keep before the key.
_KEYS_IN_TEXT = {
    **{start: rf"(){_WORD_START}{start}(?=[\w.-]{{0,60}}\d)[\w.-]{{16,}}" for start in _KEY_STARTS},
    "Bearer ": r"(Bearer )(?=[\w.-]{0,60}\d)[\w.+/=-]{16,}",
    "://": r"(://[^/:@\s]{0,99}:)[^/@\s]{6,200}(?=@)",
    "PRIVATE KEY": r"(BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:[^-]|-(?!--))*",
}
_NAMED_KEY = re.compile(
    r"(?i)((?:api[_-]?key|secret|password|(?:access|auth|refresh)_?token)\\?['\"]? ?[:=] ?\\?['\"])"
    r"[^'\"\s]{12,}?(?=\\?['\"])"
)
_HEADER = r"(?i)([\w-]+) *[:=] *(?:(?:Bearer|Basic)(?: +|%20))?([^\s,]+)"
_ENV_FILE = r"\.env(rc|[._-].*)?|.*\.env"

_remembered: set[str] = set()


def is_secret_name(name: str) -> bool:
    """Say whether a variable, a header or a parameter of this name is likely to hold a key."""
    name = name.replace("-", "_")
    return bool(re.search(_SECRET_NAME, name)) and not re.search(_NAME_OF_A_SETTING, name)


def is_env_file(name: str) -> bool:
    """Say whether a file of this name holds variables, and so probably keys."""
    return re.fullmatch(_ENV_FILE, name) is not None


def secrets_among(variables: Mapping[str, str | None]) -> set[str]:
    """Pick out the values that are keys, by their names or their shapes, and URLs' passwords."""
    return {key for name, value in variables.items() if value for key in _secrets_in(name, value)}


def remember_secrets(values: Iterable[str]) -> None:
    """Treat these as keys from now on, though they are not in this process's environment."""
    _remembered.update(value for value in values if len(value) >= _SHORTEST_SECRET)


def known_secrets() -> set[str]:
    """Return the keys in the environment, and those that were remembered."""
    return secrets_among(os.environ) | _remembered


def secret_remover(secrets: Iterable[str]) -> Callable[[bytes], bytes]:
    """Make a function that replaces each key, also where JSON, Python or a URL escaped it."""
    forms = [form.encode(errors="surrogateescape") for form in _escaped_forms(frozenset(secrets))]

    def remove(data: bytes) -> bytes:
        for form in forms:
            data = data.replace(form, KEY_MARK.encode())
        return data

    return remove


def without_secrets(text: str, secrets: Iterable[str] | None = None) -> str:
    """Replace each key in `text`. Pass `known_secrets()` to save looking them up each time."""
    for form in _escaped_forms(frozenset(known_secrets() if secrets is None else secrets)):
        text = text.replace(form, KEY_MARK)
    return text


def without_anything_like_a_key(text: str, secrets: Iterable[str]) -> str:
    """Replace the known keys, and others that show by their shape or their name."""
    text = without_secrets(text, secrets)
    for sign, pattern in _KEYS_IN_TEXT.items():
        if sign in text:
            text = re.sub(pattern, rf"\1{KEY_MARK}", text)
    return _NAMED_KEY.sub(rf"\1{KEY_MARK}", text) if '"' in text or "'" in text else text


@functools.lru_cache(maxsize=4096)
def _secrets_in(name: str, value: str) -> list[str]:
    if len(value := value.strip()) < _SHORTEST_SECRET:
        return []
    is_key = re.fullmatch(_KEY_SHAPE, value) or (is_secret_name(name) and not os.path.exists(value))
    passwords = re.findall(rf"://[^/:@\s]*:([^/@\s]{{{_SHORTEST_SECRET},}})@", value)
    if name.upper().endswith("_HEADERS"):  # As OPENAI_CUSTOM_HEADERS, with a gateway's token.
        passwords += [
            token
            for header, token in re.findall(_HEADER, value)
            if len(token) >= _SHORTEST_SECRET
            and (is_secret_name(header) or "authorization" in header.lower())
        ]
    return [value, *passwords] if is_key else passwords


@functools.lru_cache(maxsize=16)
def _escaped_forms(secrets: frozenset[str]) -> list[str]:
    from urllib.parse import quote

    forms = {*secrets, *(quote(secret, safe="", errors="replace") for secret in secrets)}
    for _ in range(3):  # An error's repr, in a JSON reply, in a line of a log.
        for form in list(forms):
            forms |= {repr(form)[1:-1], repr(f'"{form}')[2:-1]}
            forms |= {json.dumps(form, ensure_ascii=escapes)[1:-1] for escapes in (True, False)}
    return sorted(forms, key=len, reverse=True)
