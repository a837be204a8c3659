"""Telling a key from an ordinary setting, by its name, its shape and the text around it."""

import enum
import functools
import os
import re
from collections.abc import Iterator, Sequence

_SHORTEST_KEY = 12  # Anything shorter may be a placeholder, or an ordinary word.
_SHORTEST_GENERATED = 8

# These match a name's words, in lower case and joined by underscores.
_SURE_NAME = re.compile(
    r"(.*(password|passwd|passphrase|secret|api_?key)|(.*_)?pwd"
    r"|(.*_)?(access|secret|private|account)_?key|(.*_)?(access|auth|refresh)_?token)s?(_\d+)?"
)
_LIKELY_NAME = re.compile(
    r"(.*token|(.*_)?(pass|pat|credentials?|authorization|cookie))(_\d+)?"
    r"|.*(password|secret|api_?key)_.*"
)
_POSSIBLE_NAME = re.compile(r"(.*_)?(keys?|token|secret|passwd|credentials?|auth)(_.*)?|.*key")
_SETTINGS_NAME = re.compile(
    r".*_(file|path|dir|url|uri|name|type|mode|sock|prefix|host|domain|model|email|user|username"
    r"|region|header|field|column|method|provider|endpoint|version|scope|limit|format|env|var"
    r"|policy|rule|hint|prompt|message)s?"
)
_WORD_OF_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# A word, a number as long as a date, or a short code such as 4o.
_WORDLIKE = re.compile(r"[A-Z]?[a-z]{1,20}([A-Z][a-z]{2,20}|At|By|Id)*|[A-Z]{1,20}|\d{1,8}|\w{1,6}")
_SAYS_SO = re.compile(r"(?i)secret|password|(^|-)(key|token)($|-)")
_EXAMPLE = re.compile(r"(?i)pass|pwd|secret|key|token|your|example|change|postgres|xxx|redacted")
_PLACEHOLDER = re.compile(r"\$[A-Z_]+$|\$?\{|<|%\(|\[key|\*\*\*")

# In each pattern, the group `key` is the key, and any group `name` says what it is.
# After a group `user`, it is a password.
_NAME = r"(?P<name>[A-Za-z_][\w-]{0,60}+)"
_NAME_START = r"(?<![\w-])-{0,2}+"
_ASSIGNED = rf"{_NAME_START}{_NAME}\\?['\"]? ?[:=] ?\\?"
_BARE = r"(?P<key>[^\s\"'`\\&;,<>()\[\]#]{1,2000})"
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"  # In JSON, a line starts after an n.
_KEY_STARTS = (
    *("sk-", "sk_", "rk_", "xai-", "ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_", "xox"),
    *("hf_", "gsk_", "AKIA", "AIza", "eyJ"),
)


class _Sureness(enum.IntEnum):
    """How surely a name is that of a key."""

    NONE = 0
    POSSIBLE = 1
    """As PARTITION_KEY and STRIPE_KEY are. The value must look like a key."""
    LIKELY = 2
    """As SERVICE_TOKEN is. The value must be long enough."""
    SURE = 3


Sign = tuple[str, str]
"""A text that is quick to look for, and a pattern that can't match without it."""

IN_ADDRESSES: tuple[Sign, ...] = (
    ("://", r"://(?P<user>[^/:@\s\"\\]{0,99}):(?P<key>[^/@\s\"\\]{1,200})@"),
    ("=", rf"[?&;] ?{_NAME}={_BARE}"),
    (";", r"(?P<name>Password|Pwd|PWD)=(?P<key>[^\s\"'\\;]{1,200});"),
)
"""A URL's password or query, and a connection string. These are sure enough to act on anywhere."""

IN_ANY_TEXT = (
    *IN_ADDRESSES,
    *((s, rf"{_WORD_START}(?P<key>{s}(?=[\w.-]{{0,60}}\d)[\w.-]{{16,}})") for s in _KEY_STARTS),
    ("Bearer ", r"Bearer (?=[\w.-]{0,60}\d)(?P<key>[\w.+/=-]{16,})"),
    ("PRIVATE KEY", r"BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?P<key>(?:[^-]|-(?!--))+)"),
    ("=", rf"\b(?P<name>[A-Z][A-Z\d_]{{2,60}})={_BARE}"),
    ("'", rf"{_ASSIGNED}'(?P<key>[^'\"\s]{{8,2000}}?)\\?'"),
    ('"', rf'{_ASSIGNED}"(?P<key>[^\'"\s]{{8,2000}}?)\\?"'),
)
"""Also those that show only by their shape, or by a name beside them."""

_SCHEME = r"(?:(?:Bearer|Basic|Token)(?: +|%20))?"
_UNQUOTED = r"(?P<key>[^\s\"'&;,]{1,2000})"
_HEADERS_NAME = r"(?P<name>[A-Za-z]{1,30}[-_][\w-]{1,60}|(?i:authorization|cookie|apikey))"
_IN_SETTINGS = (
    *IN_ANY_TEXT,
    ("=", rf"{_NAME_START}{_NAME}={_SCHEME}{_UNQUOTED}"),
    (":", rf"\b{_HEADERS_NAME}: *{_SCHEME}{_UNQUOTED}"),
    ("", rf"{_NAME_START}{_NAME}[\"']? *[:= ] *([\"']){_SCHEME}(?P<key>(?:(?!\2).){{1,2000}})\2"),
    ("--", rf"--{_NAME} +(?P<key>[^\s\"'-]\S{{0,2000}})"),
    ("-u", r"(?:^| )(?:-u|--user) +['\"]?(?P<user>[^\s:]{1,99}):(?P<key>[^\s'\"]{1,200})"),
)
_SIGNED_QUERY = re.compile(r"[?&](?:code|sig|signature|X-Amz-Signature)=(?P<key>[^&#\s\"']{16,})")


def is_secret_name(name: str) -> bool:
    """Say whether a variable, a header or a parameter of this name may hold a key."""
    return _sureness(name) > _Sureness.NONE


def is_long_enough(value: str) -> bool:
    """Say whether a key can be looked for in any text, without finding ordinary words."""
    if len(value) >= _SHORTEST_KEY:
        return True
    return len(value) >= _SHORTEST_GENERATED and looks_generated(value) and not value.isdigit()


def looks_generated(value: str) -> bool:
    """Say whether a value is more than words and numbers, as customer_orders_2024 is."""
    if len(value) >= _SHORTEST_GENERATED and re.search(r"[!#$%^&*+~]", value) and " " not in value:
        return True
    return not all(map(_WORDLIKE.fullmatch, re.findall(r"[A-Za-z0-9]+", value)))


@functools.lru_cache(maxsize=4096)
def keys_in_setting(name: str, value: str) -> frozenset[str]:
    """Return the value if it is a key, and any keys within it. Some may be very short."""
    value = value.strip()
    found = {signed["key"] for signed in _SIGNED_QUERY.finditer(value)}
    for inner_name, match in _candidates(value, _IN_SETTINGS):
        if _is_key(inner_name, match["key"]) if inner_name else looks_generated(match["key"]):
            found.add(match["key"])
    whole = re.sub(f"^{_SCHEME}", "", value)
    if _is_key(name, whole) and not os.path.exists(whole):
        found.add(whole)
    return frozenset(found)


def key_spans(text: str, signs: Sequence[Sign]) -> Iterator[tuple[int, int]]:
    """Yield where each key that shows by these signs starts and ends in an agent's text.

    An agent writes examples, and of pages' tokens and keys of all kinds, so a name must be sure.
    """
    for name, found in _candidates(text, signs):
        value = found["key"]
        if name is None:
            is_key = looks_generated(value)
        else:
            is_example = len(value) < _SHORTEST_GENERATED or _EXAMPLE.search(value)
            is_sure = _sureness(name) is _Sureness.SURE and _is_key(name, value)
            is_key = is_sure and (looks_generated(value) or not is_example)
        if is_key:
            yield found.span("key")


def _candidates(text: str, signs: Sequence[Sign]) -> Iterator[tuple[str | None, re.Match[str]]]:
    """Yield each match with the name of what it holds, or with None if only its shape tells."""
    for quick, pattern in signs:
        for found in re.finditer(pattern, text) if quick in text else ():
            groups = found.groupdict()
            yield "password" if "user" in groups else groups.get("name"), found


def _is_key(name: str, value: str) -> bool:
    sureness = _sureness(name)
    if not (sureness and value) or _PLACEHOLDER.match(value):
        return False
    if sureness is _Sureness.SURE:
        return not (name in ("PWD", "OLDPWD") and value.startswith("/"))
    if not is_long_enough(value):
        return False
    return sureness is _Sureness.LIKELY or looks_generated(value) or bool(_SAYS_SO.search(value))


@functools.lru_cache(maxsize=4096)
def _sureness(name: str) -> _Sureness:
    words = "_".join(_WORD_OF_A_NAME.findall(name)).lower()
    if _SETTINGS_NAME.fullmatch(words):
        return _Sureness.NONE
    if _SURE_NAME.fullmatch(words):
        return _Sureness.SURE
    if _LIKELY_NAME.fullmatch(words):
        return _Sureness.LIKELY
    return _Sureness.POSSIBLE if _POSSIBLE_NAME.fullmatch(words) else _Sureness.NONE
