"""The readers on exchanges that were recorded with the real services."""

import json

import pytest
import yaml

from agency_eval.wire.apis import api_at, api_of, reply_events
from agency_eval.wire.messages import Returned, Said, read_messages


def exchanges(shared, name):
    """Yield each call's request and reply, as read."""
    recorded = yaml.safe_load((shared / "data" / "wire" / f"{name}.yaml").read_text())
    for exchange in recorded["interactions"]:
        sent, got = exchange["request"], exchange["response"]
        kind = {key.lower(): value for key, value in got["headers"].items()}["content-type"][0]
        body = json.dumps(got["parsed_body"]) if "parsed_body" in got else got["body"]["string"]
        events = list(reply_events(kind, body if isinstance(body, bytes) else body.encode()))
        if sent["method"] == "GET":
            yield None, api_of(events).read_reply(events)
            continue
        api, model = api_at(sent["uri"])
        assert api_of(events) in (api, None)
        asked = sent.get("parsed_body") or json.loads(sent["body"])
        yield api.read_request(asked, model), api.read_reply(events)


@pytest.mark.parametrize(
    ("name", "tools", "tokens"),
    [
        ("anthropic-parallel-tools", ["retrieve_entity_info"] * 4, (423, 202)),
        ("anthropic-prompt-cache", [], (1114, 406)),
        ("anthropic-thinking-stream", [], (43, 282)),
        ("anthropic-tools-stream", ["get_weather", "get_time"], (506, 153)),
        ("bedrock-converse-stream", ["get_temperature"], (471, 91)),
        ("gemini-tools", ["get_user_country"], (33, 5)),
        ("gemini-tools-stream", ["get_capital"], (52, 5)),
        ("openai-chat-tools", ["get_user_country"], (68, 12)),
        ("openai-chat-tools-stream", ["get_capital"], (53, 15)),
        ("openai-responses-previous-id", [], (40, 3)),
        ("openai-responses-tools", ["get_user_country"], (62, 12)),
    ],
)
def test_a_recorded_exchange(shared, name, tools, tokens):
    (request, reply), *later = exchanges(shared, name)
    assert (reply.is_whole, reply.fault, request.changes_state) == (True, None, False)
    assert [call.name for call in reply.tool_calls] == tools
    assert all(isinstance(call.args, dict) for call in reply.tool_calls)
    assert set(tools) <= {tool["name"] for tool in request.tools}
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == tokens
    assert tools or reply.text
    assert bool(reply.thinking) == ("thinking" in name)
    assert any(isinstance(e, Said) and e.role == "user" for e in read_messages(request.messages))
    assert request.model
    if tools and later:
        results = [e for e in read_messages(later[0][0].messages) if isinstance(e, Returned)]
        assert len(results) == len(tools)
        assert all(later_reply.is_whole for _, later_reply in later)


def test_recorded_errors_and_a_reply_that_comes_later(shared):
    [(_, refused)] = exchanges(shared, "openai-responses-error")
    assert "temperature" in refused.fault.message
    [(_, broken)] = exchanges(shared, "openrouter-error-in-200-stream")
    assert broken.fault and broken.thinking and broken.billed_usd == 0
    (request, taken), (_, fetched), *_ = exchanges(shared, "openai-responses-background")
    assert request.changes_state and taken.is_pending and not taken.is_whole
    assert (fetched.id, fetched.tool_calls[0].args) == (taken.id, {"city": "Paris"})
