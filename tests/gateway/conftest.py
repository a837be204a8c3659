import os
import re

import pytest
import trustme

from tests.support.provider import KEY, PlayingProxy, Provider


@pytest.fixture(autouse=True)
def no_proxy_of_the_machine(monkeypatch):
    for name in os.environ:
        if re.search(r"_proxy$|^SSL_CERT|_CA_(BUNDLE|CERTS)$", name, re.I):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """A private certificate authority, with its file as `path`."""
    made = trustme.CA()
    made.path = str(tmp_path_factory.mktemp("authority") / "ca.pem")
    made.cert_pem.write_to_path(made.path)
    return made


@pytest.fixture
def provider(authority, monkeypatch):
    """The providers' own hosts, played behind a proxy with a password, by a private authority."""
    with Provider(authority=authority) as running, PlayingProxy(running.port) as proxy:
        running.proxy = proxy
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("SSL_CERT_FILE", authority.path)
        for name in ("OPENAI", "ANTHROPIC", "GEMINI"):
            monkeypatch.setenv(f"{name}_API_KEY", KEY)
        yield running
