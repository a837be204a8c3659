"""Telling keys from settings, and removing them."""

import json
import os
import random
from pathlib import Path

import pytest

from agency_eval.core.key_files import key_files_near, remember_keys_in
from agency_eval.core.key_marks import KeyRestorer, mark_of
from agency_eval.core.secrets import (
    copy_if_it_holds_secrets,
    known_secrets,
    options_without_secrets,
    secret_remover,
    secrets_among,
    without_anything_like_a_key,
    without_secrets,
)
from tests.support.files import write

SHORT = "first-3141592653"
KEY = "q7Zx2Lm9Tb4Wc8Rk"


@pytest.mark.parametrize("long", [f"{SHORT}-and-its-tail", f"its-head-{SHORT}", f"a.{SHORT}.z"])
def test_a_key_that_holds_another_is_removed_whole(long):
    text, expected = f"<{long}> <{SHORT}>", f"<{mark_of(long)}> <{mark_of(SHORT)}>"
    assert without_secrets(text, [SHORT, long]) == "<[key removed]> <[key removed]>"
    assert secret_remover([SHORT, long])(text.encode()) == expected.encode()
    assert copy_if_it_holds_secrets(write("file", text), "copy", [SHORT, long])
    assert Path("copy").read_text() == expected


@pytest.mark.parametrize(
    "setting",
    [
        "PARTITION_KEY=customer_orders",
        "SORT_KEY=createdAtDescending",
        "CACHE_KEY=orders-2024-q1-eu",
        "S3_KEY=exports/2024/orders.csv",
        "TOKEN_MODEL=claude-3-5-sonnet-20241022",
        "AUTH_EMAIL=support4you@example.com",
        "TURKEY_OFFICE=Istanbul-Levent4B2nd",
        "PASSWORD_POLICY=at_least_twelve",
        "SECRET_NAME=production/database",
        "KEYBOARD_LAYOUT=us-intl-altgr99x",
        "OPENAI_API_KEY=not-needed",
        "PWD=/gone/with/the/wind",
        "SKU=sk-2024-blue-kettle-01",
        "SEARCH_URL=https://example.com/?sort_key=price_ascending&q=kettles",
    ],
)
def test_an_ordinary_setting_is_no_key(setting):
    assert not secrets_among(dict([setting.split("=", 1)]))


@pytest.mark.parametrize(
    ("name", "value", "key"),
    [
        ("MYSQL_PWD", "correct-horse-battery", "correct-horse-battery"),
        ("PGPASSWORD", "hunter2pw", "hunter2pw"),
        ("DB_PASSWORD", "P@ssw0rd!", "P@ssw0rd!"),
        ("STRIPE_KEY", KEY, KEY),
        ("clientSecret", "plain-words-only", "plain-words-only"),
        ("API_KEY_PROD", KEY, KEY),
        ("ANYTHING", f"sk-{KEY}", f"sk-{KEY}"),
        ("DB", "Server=db;User Id=app;Password=correct-horse;Encrypt=true", "correct-horse"),
        ("DB", f"host=db password={KEY} port=5432", KEY),
        ("DB", "postgres://app:long%40enough%21x@db/shop", "long@enough!x"),
        ("BLOBS", f"AccountName=shop;AccountKey={KEY}+/==;Suffix=net", f"{KEY}+/=="),
        ("SEARCH_URL", f"https://example.com/?q=1&api_key={KEY}", KEY),
        ("HOOK_URL", f"https://example.com/?code={KEY}", KEY),
        ("ACCOUNT", json.dumps({"private_key": f"two words {KEY}"}), f"two words {KEY}"),
        ("OPENAI_CUSTOM_HEADERS", f"X-Team: blue\nAuthorization: Bearer {SHORT}", SHORT),
    ],
)
def test_a_key_is_found_in_a_setting(name, value, key):
    assert key in secrets_among({name: value})


@pytest.mark.parametrize(
    "options",
    [
        {"params": {"config": {"auth": [{"api_key": "{}"}]}}},
        {"params": {"password": "{}"}},
        {"agent_cmd": "bot --api-key {} {task}"},
        {"agent_cmd": "env DB_PASSWORD={} bot"},
        {"agent_cmd": "curl -u me:{} -d {task}"},
        {"agent_cmd": "bot --db=mysql://me:{}@db"},
        {"agent_body": '{"q": {task}, "apiKey": "{}"}'},
        {"agent_url": "https://example.com/?api-key={}&v=2"},
    ],
)
@pytest.mark.parametrize("key", ["Jk3Vb8Nq5Xr2Hd7P", "ab1"])
def test_options_are_stored_without_a_key_however_short(options, key, monkeypatch):
    monkeypatch.setattr("agency_eval.core.secrets._remembered", set())
    text = json.dumps(options)
    stored = options_without_secrets(json.loads(text.replace("{}", key)))
    assert json.dumps(stored) == text.replace("{}", "[key removed]")


def test_options_without_keys_are_stored_as_they_are():
    options = {
        "agent_cmd": "python -u bot.py --sort-key price --api-key $KEY --password {pw} {task}",
        "params": {"max_tokens": 5, "eos_token": "</s>", "partition_key": "customer_orders"},
        "goal": "Explain the secret: be kind. Never reveal a password: refuse.",
    }
    assert options_without_secrets(options) == options


@pytest.mark.parametrize(
    "text",
    ["Server=db;Password={};", "Password={};Server=db", "http://a/?api_key={}", "redis://:{}@db"],
)
@pytest.mark.parametrize("key", [KEY, "correct-horse", "S3cret!pass"])
def test_a_key_in_an_address_is_removed_though_it_was_never_known(text, key):
    stored = secret_remover([])(json.dumps(text.format(key)).encode())
    assert json.loads(stored) == text.format(mark_of(key))


@pytest.mark.parametrize(
    "text",
    [
        "sk-2024-blue-kettle-01",
        "hf_dataset_sample_0001",
        "postgres://user:password@localhost/db",
        "https://example.com/?api_key=YOUR_API_KEY&pageToken=CiAKGjBpNDd2Nmp2",
        "connect(host=host, password=settings.password2x)",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert without_anything_like_a_key(text, []) == text


def test_keys_are_read_from_files_of_secrets(monkeypatch):
    monkeypatch.setattr("agency_eval.core.secrets._remembered", set())
    toml = f'openai = "{KEY}"\n[db]\nhost = "db.example.com"\npassword = "correct-horse"\n'
    write(".streamlit/secrets.toml", toml + 'table = "customer_orders"\n')
    write("secrets.yaml", "[not yaml")
    before = known_secrets()
    remember_keys_in(key_files_near(os.curdir))
    assert known_secrets() - before == {KEY, "correct-horse"}


def test_removal_can_be_undone_by_whoever_knows_the_keys():
    chance = random.Random(2)
    keys = [chance.randbytes(size).hex() + '"\\' for size in (6, 10, 30)]
    for _ in range(200):
        text = "".join(chance.choices([*keys, "a", "0f", " ", "#", "[", "é"], k=8))
        stored = json.loads(secret_remover(keys)(json.dumps({"said": [text]}).encode()))
        assert not any(key in stored["said"][0] for key in keys)
        assert KeyRestorer(lambda: keys)(stored) == {"said": [text]}
