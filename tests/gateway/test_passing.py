"""The gateway passes everything on as it came, and does no harm."""

import contextlib
import gzip
import json
import os
import socket
import ssl
import threading
from pathlib import Path

import brotli
import httpx
import pytest
import trustme
from aiohttp import web
from websockets.sync.client import connect

from agency_eval.gateway.hosts import Address, ModelHosts
from agency_eval.gateway.upstream import Upstream
from agency_eval.gateway.variables import ProxyVariables
from tests.gateway.clients import CHAT, chat, client_of, of_type, opened, said, trusting
from tests.support.files import wait_until
from tests.support.provider import KEY, PlayingProxy, Provider, Say, failing


@pytest.fixture
def passage(provider):
    with opened() as gateway, gateway.passage() as made:
        made.gateway = gateway
        yield made


@pytest.fixture
def client(passage):
    with client_of(passage) as made:
        yield made


def test_a_call_passes_unchanged_through_the_users_proxy(provider, passage, client):
    body = '{"model":  "gpt-4o", "messages": [{"role":"user","content":"hi"}]}'
    for _ in range(2):
        assert said(client.post(CHAT, content=body, headers={"X-Mine": "1"})) == "It is refunded."
    assert provider.asked[0].text == body
    assert provider.asked[0].headers["X-Mine"] == "1"
    assert not any("proxy" in name.lower() for name in provider.asked[0].headers)
    assert provider.proxy.tunnels == ["api.openai.com"]
    report = passage.ticket.hand_in()
    assert (report.totals.calls, report.totals.unread, report.keys) == (2, 0, {KEY})
    assert report.totals.paid_usd == pytest.approx(2 * 0.0035)
    assert KEY not in json.dumps(report.events)


@pytest.mark.parametrize(("name", "compress"), [("gzip", gzip.compress), ("br", brotli.compress)])
def test_a_compressed_reply_is_read_and_passed_as_it_is(provider, passage, client, name, compress):
    body = compress(b'{"choices": [{"message": {"content": "small"}}]}')
    provider.respond = lambda _: web.Response(body=body, headers={"content-encoding": name})
    with client.stream("POST", CHAT, json=chat()) as reply:
        assert b"".join(reply.iter_raw()) == body
    assert passage.ticket.hand_in().events[0]["completion"]["output"] == "small"


def test_a_stream_comes_as_it_is_written_and_stops_when_abandoned(provider, passage, client):
    provider.respond = lambda _: Say("word " * 10_000, pause=0.02)
    with client.stream("POST", CHAT, json=chat(stream=True)) as reply:
        assert "word" in next(reply.iter_lines())
    wait_until(lambda: provider.abandoned)
    report = passage.ticket.hand_in()
    [call] = report.events
    assert call["completion"]["output"].startswith("word")
    assert (call["cost"]["totalCost"], report.outage, report.totals.unread) == (None, None, 0)


def test_a_request_of_50_mb(provider, passage, client):
    text = "x" * 50_000_000
    assert client.post(CHAT, json=chat(text)).is_success
    assert provider.asked[0].body == chat(text)
    assert client.post("https://api.openai.com/v1/files", content=text).json()["size"] == len(text)


def test_a_fault_reaches_the_agent_and_a_retry_makes_it_good(provider, passage, client):
    answers = iter([failing(429), Say("ok"), failing(400), Say("a b c", breaks_after=2)])
    provider.respond = lambda _: next(answers)
    assert [client.post(CHAT, json=chat()).status_code for _ in range(3)] == [429, 200, 400]
    assert not passage.report.outage
    with pytest.raises(httpx.RemoteProtocolError):
        client.post(CHAT, json=chat(stream=True))
    report = passage.ticket.hand_in()
    assert report.outage == "api.openai.com dropped the connection"
    assert [event["status"] for event in of_type(report, "promptFailure")] == [429, 400]


def test_a_host_that_cannot_be_reached_is_an_outage():
    with Provider() as gone:
        pass
    with opened(model_hosts=["127.0.0.1"]) as gateway, gateway.passage() as passage:
        with pytest.raises(httpx.ProxyError, match="502"):
            client_of(passage).post(f"https://127.0.0.1:{gone.port}/v1/responses", json=chat())
        assert "can't be reached" in passage.ticket.hand_in().outage


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v2/new"])
def test_what_cannot_be_read_is_passed_and_counted(provider, passage, client, path):
    provider.respond = lambda _: web.Response(text="a new form")
    assert client.post(f"https://api.openai.com{path}", json=chat()).is_success
    assert client.get("https://api.openai.com/v1/models").is_success
    totals = passage.ticket.hand_in().totals
    assert totals.unread == 1
    assert f"api.openai.com{path}" in totals.causes[0]


def test_a_provider_with_a_bad_certificate_is_not_vouched_for(provider, monkeypatch):
    with Provider(authority=trustme.CA()) as false, PlayingProxy(false.port) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        with opened() as gateway, gateway.passage() as passage:
            with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
                client_of(passage).post(CHAT, json=chat())
            assert "can't be verified" in passage.ticket.hand_in().totals.causes[0]
    assert not false.asked


def test_a_client_that_distrusts_us_is_left_alone_from_then_on(authority, passage):
    with pytest.raises(httpx.ConnectError):
        client_of(passage, authority.path).post(CHAT, json=chat())
    assert "doesn't trust" in passage.ticket.hand_in().disturbed
    with passage.gateway.passage() as again:
        assert client_of(again, authority.path).post(CHAT, json=chat()).is_success
        report = again.ticket.hand_in()
    assert (report.disturbed, report.totals.unread) == (None, 1)


def test_other_hosts_are_tunnelled_untouched(authority):
    with (
        Provider(authority=authority) as service,
        opened() as gateway,
        gateway.passage() as passage,
    ):
        assert client_of(passage, authority.path).get(service.url).is_success
        totals = passage.ticket.hand_in().totals
    assert (totals.other_hosts, totals.unread) == ([f"127.0.0.1:{service.port}"], 0)


def test_a_local_model_is_read_and_a_local_service_is_only_passed():
    with Provider() as model, Provider() as service:
        with opened(model_hosts=[model.url]) as gateway, gateway.passage() as passage:
            client = client_of(passage)
            assert client.post(f"{model.url}/v1/chat/completions", json=chat()).is_success
            assert client.get(f"{service.url}/a%2Fb?c=d").json() == {"path": "/a%2Fb?c=d"}
            assert client.post(f"{service.url}/up", content=iter([b"a", b"b"])).json()["size"] == 2
            assert passage.report.totals.unread == 0
            client.post(f"{service.url}/v1/chat/completions", json=chat())
            totals = passage.ticket.hand_in().totals
        assert totals.calls == 1
        assert totals.causes[0].endswith(f"--model-host 127.0.0.1:{service.port}")


def test_a_websocket_works_and_counts_as_unread(passage):
    variables = passage.ticket.variables
    context = trusting(variables["NODE_EXTRA_CA_CERTS"])
    url = "wss://api.openai.com/v1/realtime"
    with connect(url, ssl=context, proxy=variables["HTTPS_PROXY"]) as talk:
        talk.send("hello")
        assert talk.recv() == "hello"
    assert "WebSocket" in passage.ticket.hand_in().totals.causes[0]


def test_a_client_that_speaks_only_http2_meets_the_real_host(authority, passage):
    context = ssl.create_default_context(cafile=authority.path)
    context.set_alpn_protocols(["h2"])
    proxy = httpx.URL(passage.ticket.variables["HTTPS_PROXY"])
    login = httpx.BasicAuth(proxy.username, proxy.password).auth_flow(httpx.Request("GET", CHAT))
    with socket.create_connection((proxy.host, proxy.port)) as raw:
        head = f"proxy-authorization: {next(login).headers['authorization']}"
        raw.sendall(f"CONNECT api.openai.com:443 HTTP/1.0\r\n{head}\r\n\r\n".encode())
        assert b" 200 " in raw.recv(1000)
        context.wrap_socket(raw, server_hostname="api.openai.com").close()
    assert "gRPC" in passage.ticket.hand_in().totals.causes[0]


def test_no_one_is_served_without_a_running_trials_secret(provider, passage):
    with passage.gateway.passage() as ended:
        pass
    port = passage.ticket.port
    strangers = (f"http://127.0.0.1:{port}", f"http://trial:guess@127.0.0.1:{port}")
    for proxy in (*strangers, ended.ticket.variables["HTTPS_PROXY"]):
        with httpx.Client(proxy=proxy, trust_env=False, verify=False) as stranger:
            with pytest.raises(httpx.ProxyError, match="407"):
                stranger.post(CHAT, json=chat())
            assert stranger.get(f"http://127.0.0.1:{provider.port}/").status_code == 407
    assert not provider.proxy.tunnels
    assert passage.ticket.token not in str(passage.ticket.variables)


def test_the_users_authorities_stay_trusted_and_no_key_is_written(authority, passage, client):
    client.post(CHAT, json=chat())
    bundle = Path(passage.ticket.variables["SSL_CERT_FILE"])
    assert Path(authority.path).read_text().strip() in bundle.read_text()
    assert not any("PRIVATE" in path.read_text() for path in bundle.parent.iterdir())
    passage.gateway.close()
    assert not os.path.exists(bundle.parent)


@pytest.mark.parametrize(
    ("variables", "exempt", "has_plain"),
    [
        ({}, "localhost,127.0.0.1,::1", False),
        ({"OPENAI_BASE_URL": "http://localhost:8000/v1"}, "127.0.0.1,::1", True),
        (
            {"OLLAMA_HOST": "10.1.2.3", "no_proxy": "10.0.0.0/8,db"},
            "db,localhost,127.0.0.1,::1",
            True,
        ),
        ({"HTTPS_PROXY": "p:1", "NO_PROXY": "*,.azure.com,a.openai.azure.com,corp"}, "corp", False),
    ],
)
def test_only_what_may_be_a_models_call_is_led_to_the_gateway(variables, exempt, has_plain):
    given = ProxyVariables(ModelHosts([], variables), Upstream(variables)).leading_to("url")
    assert (given["NO_PROXY"], "http_proxy" in given) == (exempt, has_plain)


def test_a_providers_other_services_are_no_model_hosts():
    hosts = ModelHosts(["llm.corp"], {"DATABASE_ENDPOINT": "https://db.corp"})
    names = ("us-east5-aiplatform.googleapis.com", "llm.corp", "storage.googleapis.com", "db.corp")
    assert [Address(name, 443) in hosts for name in names] == [True, True, False, False]


def test_a_host_that_wants_the_agents_own_certificate_is_left_alone(authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", authority.path)
    context = Provider(authority=authority).tls
    context.verify_mode = ssl.CERT_REQUIRED

    def refuse():
        raw = host.accept()[0]
        with raw.dup() as kept_open:
            with contextlib.suppress(ssl.SSLError):
                context.wrap_socket(raw, server_side=True)
            while kept_open.recv(1000):
                pass

    with (
        socket.create_server(("127.0.0.1", 0)) as host,
        opened(model_hosts=["127.0.0.1"]) as gateway,
    ):
        threading.Thread(target=refuse, daemon=True).start()
        with gateway.passage() as passage:
            with pytest.raises(httpx.TransportError):
                client_of(passage).post(f"https://127.0.0.1:{host.getsockname()[1]}/v1/responses")
            assert "own certificate" in passage.ticket.hand_in().disturbed
