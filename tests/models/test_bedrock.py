"""Bedrock goes where AWS's own settings say."""

import os
import ssl

import pytest
import trustme

from agency_eval import InputError, judge
from agency_eval.models.selection import select_model
from tests.models.services import compare, suite, use
from tests.support.files import write
from tests.support.server import Server

pytest.importorskip("boto3")
PROFILE = "[default]\nservices = own\n[services own]\nbedrock_runtime =\n  endpoint_url = {}\n"


def judges_url():
    return select_model("bedrock:global.anthropic.claude-sonnet-4-6", {}).url


@pytest.mark.parametrize("setting", ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL", None])
def test_a_private_endpoint_gets_the_prompts(serve, monkeypatch, setting):
    server = serve("bedrock")
    monkeypatch.delenv("ANTHROPIC_BEDROCK_BASE_URL")
    if setting:
        monkeypatch.setenv(setting, server.url)
    else:
        write("aws_config_file", PROFILE.format(server.url))
    assert judges_url() == server.url  # Before anything is sent.
    assert compare(samples=1).winner == "B"
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("region", "fips", "url"),
    [
        ("eu-west-1", "false", "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        ("us-east-1", "true", "https://bedrock-runtime-fips.us-east-1.amazonaws.com"),
    ],
)
def test_the_public_endpoint_is_the_regions(offline, monkeypatch, region, fips, url):
    monkeypatch.setenv("AWS_REGION", region)
    monkeypatch.setenv("AWS_USE_FIPS_ENDPOINT", fips)
    assert judges_url() == url


def test_a_broken_endpoint_is_refused_and_not_replaced(offline, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "no url")
    with pytest.raises(InputError, match="Invalid endpoint"):
        judges_url()


def test_aws_ca_bundle_is_trusted(offline, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with Server(tls=tls) as server:
        use("bedrock", server, monkeypatch)
        monkeypatch.setenv("AWS_CA_BUNDLE", os.path.abspath("authority.pem"))
        assert "authority.pem can't be read" in judge(*suite(3), concurrency=1).stopped
        authority.cert_pem.write_to_path("authority.pem")
        assert compare().winner == "B"
