"""Which requests of two versions' trials get one reply."""

import contextlib
import itertools
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from agency_eval.gateway.sharing import read_replies
from agency_eval.gateway.tickets import Sharing
from tests.gateway.clients import CHAT, chat, client_of, opened, said
from tests.support.files import wait_until
from tests.support.provider import KEY, Say, failing


@pytest.fixture
def gateway(provider):
    numbers = itertools.count()
    provider.respond = lambda _: Say(str(next(numbers)))
    with opened() as made:
        yield made


@pytest.fixture
def side(gateway):
    """Opens a trial, and returns its client."""
    with contextlib.ExitStack() as stack:

        def open_side(key="input 1", **stored):
            passage = stack.enter_context(gateway.passage(sharing=Sharing(key, **stored)))
            client = stack.enter_context(client_of(passage))
            client.passage = passage
            return client

        yield open_side


def ask(client, url=CHAT, headers=None, **fields):
    return said(client.post(url, json=chat(**fields), headers=headers))


def test_versions_share_while_trials_and_votes_stay_independent(side):
    a, b, c, other_trial = side(), side(), side(), side("input 2")
    assert [ask(a), ask(a), ask(b), ask(b), ask(b), ask(c)] == ["0", "1", "0", "1", "2", "0"]
    assert ask(other_trial) == "3"
    report = b.passage.ticket.hand_in()
    assert (report.totals.calls, report.totals.shared) == (3, 2)
    assert report.totals.saved_usd == pytest.approx(2 * report.totals.paid_usd)
    assert {event["cost"]["totalCost"] for event in report.events} == {0.0035}


def test_the_second_asker_waits_for_the_first_and_takes_as_long(provider, side):
    provider.respond = lambda _: Say("slow", pause=0.2)
    sides = [side(), side()]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(ask, sides)) == ["slow", "slow"]
    sides.append(late := side())
    ask(late)
    assert len(provider.asked) == 1
    assert all(one.passage.ticket.hand_in().events[0]["timeTaken"] >= 200 for one in sides)


@pytest.mark.parametrize(
    ("change", "is_shared"),
    [
        ({"user": "u", "metadata": {"a": 1}, "prompt_cache_key": "k"}, True),
        ({"headers": {"x-stainless-retry-count": "1", "session_id": "s", "user-agent": "2"}}, True),
        ({"temperature": 0}, False),
        ({"a_new_field": 1}, False),
        ({"headers": {"openai-beta": "x"}}, False),
        ({"headers": {"authorization": "Bearer another-key-0123456789"}}, False),
        ({"url": f"{CHAT}?api-version=2"}, False),
    ],
)
def test_only_what_cannot_affect_the_reply_may_differ(side, change, is_shared):
    assert (ask(side()) == ask(side(), **change)) == is_shared


@pytest.mark.parametrize(
    ("path", "fields", "sent"),
    [
        ("responses", {}, 1),
        ("responses", {"conversation": "c"}, 2),
        ("responses", {"tools": [{"type": "mcp"}]}, 2),
        ("messages", {"mcp_servers": [{}]}, 2),
        ("chat/completions", {"store": True}, 2),
    ],
)
def test_a_call_that_changes_the_providers_state_is_not_shared(provider, side, path, fields, sent):
    for client in (side(), side()):
        client.post(f"https://api.openai.com/v1/{path}", json=chat(**fields))
    assert len(provider.asked) == sent


def test_no_failure_is_shared_but_the_retry_is(provider, side):
    answers = iter([failing(500), Say("a b", breaks_after=1), Say("good")])
    provider.respond = lambda _: next(answers)
    a, b = side(), side()
    assert a.post(CHAT, json=chat(stream=True)).status_code == 500
    with pytest.raises(httpx.RemoteProtocolError):
        b.post(CHAT, json=chat(stream=True))
    assert a.post(CHAT, json=chat(stream=True)).text == b.post(CHAT, json=chat(stream=True)).text


def test_a_stream_that_one_side_dropped_is_no_second_chance_for_the_other(provider, side):
    provider.respond = lambda _: Say("bad " * 1000, pause=0.05)
    a, b, c = side(), side(), side()
    for client in (a, b):
        with client.stream("POST", CHAT, json=chat(stream=True)) as reply:
            assert "bad" in next(reply.iter_lines())
        wait_until(lambda: provider.abandoned)
        assert not client.passage.ticket.hand_in().disturbed
    assert len(provider.asked) == 1
    with pytest.raises(httpx.RemoteProtocolError):
        c.post(CHAT, json=chat(stream=True))
    assert c.passage.ticket.hand_in().disturbed


def test_stored_replies_serve_the_other_side_and_never_the_same_trial_again(side):
    ask(first := side("a sitting"))
    first.passage.ticket.hand_in()
    first.passage.store_replies(stored := Path("replies"))
    (damaged := Path("damaged")).write_bytes(stored.read_bytes()[:-9])
    assert ask(side("the next", others=[damaged, Path("gone"), stored])) == "0"
    assert ask(side("a retry", others=[stored], own=stored)) == "1"


def test_a_reply_that_holds_a_key_is_shared_but_never_written(provider, side):
    provider.respond = lambda _: Say(KEY)
    ask(first := side())
    first.passage.ticket.hand_in()
    first.passage.store_replies(stored := Path("replies"))
    assert [zlib.decompress(reply.body) for reply in read_replies(stored)] == [b""]
    assert (ask(side("later", others=[stored])), len(provider.asked)) == (KEY, 1)
    with opened() as gateway, gateway.passage(sharing=Sharing("resumed", [stored])) as passage:
        assert (ask(client_of(passage)), len(provider.asked)) == (KEY, 2)
