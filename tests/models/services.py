"""Pointing each hosted provider at the loopback server."""

import functools
import json
from pathlib import Path

import pytest

from agency_eval import estimate, judge
from tests.support.files import make_run, record
from tests.support.server import GOOGLE_TOKEN, prefers_good

KEY = "sk-secret-0123456789"
_CHAT = "/v1/chat/completions"
# The model, its URL's variable and suffix, its key's variable, and the path that it posts to.
PROVIDERS = {
    "openai": ("gpt-6.1-terra", "OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY", _CHAT),
    "azure": ("gpt-4o", "AZURE_OPENAI_ENDPOINT", "/", "AZURE_OPENAI_API_KEY", f"/openai{_CHAT}"),
    "openrouter": ("openai/gpt-4o", "OPENROUTER_BASE_URL", "/v1", "OPENROUTER_API_KEY", _CHAT),
    "anthropic": (
        "claude-sonnet-4-6",
        "ANTHROPIC_BASE_URL",
        "",
        "ANTHROPIC_API_KEY",
        "/v1/messages",
    ),
    "gemini": (
        "gemini-2.5-flash",
        "GOOGLE_GEMINI_BASE_URL",
        "",
        "GOOGLE_API_KEY",
        "/v1beta/models/gemini-2.5-flash:generateContent",
    ),
    "ollama": ("llama3:8b", "OLLAMA_HOST", "", "OLLAMA_API_KEY", "/api/chat"),
    "bedrock": (
        "global.anthropic.claude-sonnet-4-6",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "",
        "AWS_BEARER_TOKEN_BEDROCK",
        "/model/global.anthropic.claude-sonnet-4-6/invoke",
    ),
    "vertex": (
        "claude-sonnet-4-6",
        "ANTHROPIC_VERTEX_BASE_URL",
        "/v1",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "/v1/projects/house/locations/global/publishers/anthropic/models/claude-sonnet-4-6:rawPredict",
    ),
}


def use(provider, server, monkeypatch):
    """Make `provider`, at `server`, the default judge."""
    model, url_variable, suffix, server.key_variable, server.path = PROVIDERS[provider]
    server.provider, server.key = provider, KEY
    monkeypatch.setenv("AGENCY_EVAL_JUDGE", f"{provider}:{model}")
    monkeypatch.setenv(url_variable, server.url + suffix)
    monkeypatch.setenv(server.key_variable, KEY)
    if provider == "bedrock":
        pytest.importorskip("boto3")
        monkeypatch.setenv("AWS_REGION", "eu-west-1")
    if provider == "vertex":
        pytest.importorskip("google.auth")
        server.key = GOOGLE_TOKEN
        monkeypatch.setenv("CLOUD_ML_REGION", "global")
        monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "house")
        monkeypatch.setenv(server.key_variable, service_account(server))
        monkeypatch.setenv("HOUSE_KEY", KEY)


def service_account(server):
    """Write the file of a Google account that signs in at `server`."""
    account = {"type": "service_account", "project_id": "house", "client_email": "a@house.test"}
    account |= {"private_key": _private_key(), "token_uri": f"{server.url}/token"}
    Path("account.json").write_text(json.dumps(account))
    return str(Path("account.json").resolve())


@functools.cache
def _private_key():
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 1024)
    return key.private_bytes(
        form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption()
    ).decode()


def compare(goal="g", **options):
    return judge(record("a.json", "bad"), record("b.json", "good"), goal=goal, **options)


def estimate_pair(**options):
    return estimate(judge, record("a.json", "bad"), record("b.json", "good"), goal="g", **options)


def suite(size):
    return make_run("a", ["bad"] * size), make_run("b", ["good"] * size)


def in_turn(*answers):
    waiting = list(answers)
    return lambda call: waiting.pop(0) if waiting else prefers_good(call)
