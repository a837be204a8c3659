"""Every provider connects in the same way. Other hosts are only ever asked of a loopback proxy."""

import os
import ssl
import subprocess
import sys

import pytest
import trustme

from agency_eval import UnfinishedError, judge
from agency_eval.models.selection import select_model
from tests.models.services import PROVIDERS, compare, service_account, suite, use
from tests.support.files import record
from tests.support.server import Server


@pytest.mark.parametrize("variable", ["ALL_PROXY", "http_proxy"])
def test_a_proxy_is_used_unless_the_host_is_exempt(service, monkeypatch, variable):
    with Server() as proxy:
        monkeypatch.setenv(variable, proxy.url)
        assert compare(samples=1, cache=False).winner == "B"
        monkeypatch.setenv("NO_PROXY", "example.test,127.0.0.1")
        assert compare(samples=1, cache=False).winner == "B"
    assert [call.url.startswith(service.url) for call in proxy.calls] == [True]
    assert len(service.calls) == 1


def test_a_socks_proxy_is_refused_and_not_bypassed(serve, monkeypatch):
    server = serve("gemini")
    monkeypatch.setenv("ALL_PROXY", server.url.replace("http", "socks5"))
    with pytest.raises(UnfinishedError, match="socks5 proxy can't be used"):
        compare()
    assert server.calls == []


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_certificate_stops_the_job_until_it_is_trusted(provider, offline, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with Server(tls=tls) as server, Server() as sign_in:
        use(provider, server, monkeypatch)
        if provider == "vertex":
            service_account(sign_in)
        verdict = judge(*suite(3), concurrency=1)
        assert "certificate of 127.0.0.1 is not trusted" in verdict.stopped
        assert verdict.usage.calls == 1
        authority.cert_pem.write_to_path("authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", os.path.abspath("authority.pem"))
        assert compare().winner == "B"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://localhost:11434"),
        ("ollama.com", "https://ollama.com"),
        (":11434", "http://127.0.0.1:11434"),
        ("box", "http://box:11434"),
        ("box:80", "http://box:80"),
        ("box/path/", "http://box:11434/path"),
        ("box:1/a:b", "http://box:1/a:b"),
        ('"box"', "http://box:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("[::1]:5", "http://[::1]:5"),
        ("http://box", "http://box"),
        ("https://box/path", "https://box/path"),
    ],
)
def test_ollamas_host_is_read_as_ollama_reads_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert select_model("ollama:m", {}).url == url


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "/openai/",
        "/openai/v1/",
        "/openai/v1/chat/completions",
        "/openai/responses?api-version=2025-04-01-preview",
        "/openai/deployments/gpt-4o",
        "/openai/deployments/gpt-4o/chat/completions?api-version=2025-01-01-preview",
    ],
)
@pytest.mark.parametrize("gateway", ["", "/openai/team"])
def test_any_of_a_resources_urls_reaches_azure(serve, monkeypatch, gateway, ending):
    server = serve("azure")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url + gateway + ending)
    compare(samples=1)
    assert server.calls[0].url == f"{gateway}/openai/v1/chat/completions"


def test_an_endpoints_query_stays_at_the_end(serve, monkeypatch):
    server = serve("openai")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1?team=blue")
    compare(samples=1)
    assert server.calls[0].url == "/v1/chat/completions?team=blue"


def test_a_password_in_an_endpoint_signs_in(serve, monkeypatch):
    server = serve("openai")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("//", "//me:pw@"))
    compare(samples=1)
    assert server.calls[0].headers["Authorization"] == "Basic bWU6cHc="


def test_https_to_a_plain_server_stops_the_job(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", serve("openai").url.replace("http", "https"))
    verdict = judge(*suite(3), concurrency=1)
    assert "doesn't speak HTTPS" in verdict.stopped
    assert verdict.usage.calls == 1


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_a_judge_leaves_the_programs_imports_and_garbage_collector_alone(serve, sdk):
    server = serve(sdk)
    record("a.json", "bad")
    record("b.json", "good")
    script = """
import gc, sys, agency_eval
changes = []
for name in ("disable", "enable", "freeze", "set_threshold"):
    setattr(gc, name, lambda *_: changes.append(sys._getframe(1).f_globals["__name__"]))
assert agency_eval.judge("a.json", "b.json", goal="g").winner == "B"
changes += [finder.__module__ for finder in sys.meta_path]
print([name for name in changes if "agency_eval" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
    assert "stainless" not in str(server.calls[0].headers).lower()
