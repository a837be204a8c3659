"""Other evaluation tools, in an environment of their own, judging against the same server."""

import json
from pathlib import Path

from benchmarks import inputs
from benchmarks.calls import cpu_ms_a_call, our_cpu_ms
from benchmarks.harness import AGENCY_EVAL, ROOT, Row, at_most, measure
from tests.support.server import Http, Server, Text, prefers_good

BIN = ROOT / ".venv-peers/bin"
JOB = Path(__file__).with_name("job.py")
TOOL_ARGUMENTS = {
    "select_choice": {"reasons": "It is better.", "choice": "Yes"},
    "final_result": {"reason": "It is better.", "pass": True, "score": 1.0},
}


def respond(call):
    """Each tool gets a verdict in the form that it asks for."""
    if "response_format" in call.body and not call.body.get("tools"):
        return prefers_good(call)
    if not call.body.get("tools"):
        return Text("It is better.\nGRADE: C")
    name = call.body["tools"][0]["function"]["name"]
    function = {"name": name, "arguments": json.dumps(TOOL_ARGUMENTS[name])}
    message = {
        "role": "assistant",
        "tool_calls": [{"id": "1", "type": "function", "function": function}],
    }
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": call.body["model"]}
    body["choices"] = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
    return Http(
        200, body | {"usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}}
    )


def rows(folder):
    if not BIN.exists():
        yield Row("Peers", "skipped: `make bench` installs them")
        return
    theirs = measure([BIN / "inspect", "--help"], repeats=3).cpu_seconds
    log = inputs.small_events_log(folder / "small.jsonl", 20)
    for what, arguments in (("`--help`", ["--help"]), ("extracting a small log", ["extract", log])):
        ours = measure([*AGENCY_EVAL, *arguments], repeats=10).cpu_seconds
        yield at_most(f"CPU for {what}", ours, theirs, 0.1, "s", "`inspect --help`")
    with Server(respond) as server:
        ours = our_cpu_ms(folder, server)
        for peer, limit in (("autoevals", None), ("pydantic-evals", 0.25), ("inspect-ai", 0.25)):

            def cost(calls, peer=peer):
                server.calls.clear()
                pairs = zip(*(inputs.responses(calls, 200, every) for every in (3, 2)), strict=True)
                (folder / "pairs.json").write_text(json.dumps(list(pairs)))
                found = measure([BIN / "python", JOB, peer], cwd=folder, env=server.env)
                assert len(server.calls) == calls, f"{peer} made {len(server.calls)} calls"
                return found

            what, theirs = f"CPU a call, against {peer}", cpu_ms_a_call(cost, many=900)
            if limit is None:  # It is little more than a bare loop, which has its own target.
                yield Row(what, f"ratio {ours / theirs:.2f}", f"{peer}: {theirs:.3g} ms")
            else:
                yield at_most(what, ours, theirs, limit, "ms", peer)
