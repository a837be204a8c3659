import os

import pytest

from tests.models.services import PROVIDERS, use
from tests.support.server import Server


@pytest.fixture
def offline(monkeypatch):
    """No proxy, and no cloud credentials or search for them, so nothing leaves this machine."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "CLOUD_ML_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in (
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "BOTO_CONFIG",
        "CLOUDSDK_CONFIG",
    ):
        monkeypatch.setenv(name, os.path.abspath(name.lower()))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")


@pytest.fixture
def serve(offline, monkeypatch, quick_retries):
    """Makes the provider that it is given the default judge, and returns its server."""
    with Server() as server:
        yield lambda provider: use(provider, server, monkeypatch) or server


@pytest.fixture(params=PROVIDERS)
def service(request, serve):
    """Each provider in turn."""
    return serve(request.param)
