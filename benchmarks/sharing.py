"""What shared replies save, through real `compare` runs against a scripted provider."""

import collections
import contextlib
import csv
import io
import os
import random
import re
import statistics

from aiohttp import web

from agency_eval import ScriptedModel, compare
from benchmarks.harness import SHARED, Row
from tests.support.files import write, write_lines
from tests.support.provider import Provider, Say
from tests.support.server import prefers_good

STEPS = SHARED / "data/conversations/tau_bench_steps.csv"
ROUNDS = 5
CALLING = """
import http.client, json, os, base64, urllib.parse

proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
connection = http.client.HTTPConnection(proxy.hostname, proxy.port)

def ask(url, text, **more):
    body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": text}], **more})
    headers = {"proxy-authorization": f"Basic {login}"}
    connection.request("POST", f"{url}/v1/chat/completions", body, headers)
    return json.load(connection.getresponse())["choices"][0]["message"]["content"]
"""
UNREACHED = """
def main(task, url, side):
    return ask(url, ask(url, task))
"""
# It makes a recorded conversation's calls. From the changed tool's first result, they all differ.
REPLAYING = """
def main(task, url, changed):
    history = task["id"]
    for sent, returned, tools in task["steps"]:
        ask(url, history, sent=sent, returned=returned)
        history += "new " if changed in tools else "old "
    return "done"
"""


def rows(folder):
    with contextlib.redirect_stderr(io.StringIO()):
        found = list(unreached_rows(folder))
        if STEPS.exists():
            found += tool_rows(folder)
    yield from found


def unreached_rows(folder):
    chance = random.Random(0)
    suite = [{"task": str(n), "goal": "g", "checks": [{"regex": "[0-5]$"}]} for n in range(40)]
    judge, worse = ScriptedModel(prefers_good), 0
    project = write(folder / "unreached/agent.py", CALLING + UNREACHED).parent
    with Provider(lambda _: Say(str(chance.random()))) as provider, contextlib.chdir(project):
        for _ in range(ROUNDS):
            verdict = compare(
                "agent.py",
                write_lines(folder / "suite.jsonl", suite),
                params={"url": provider.url, "side": "b"},
                baseline_params={"side": "a"},
                model_hosts=[provider.url],
                judge=judge,
                parallel=2,
            )
            worse += verdict.decision.outcome in ("worse", "mixed")
    share = len(provider.asked) / (ROUNDS * len(suite) * 2 * 2)
    measured = f"{share:.2f} of the calls, {len(judge.requests)} judge calls, {worse} worse"
    is_met = share <= 0.5 and not judge.requests and not worse
    what = f"A change that reaches no input, {ROUNDS} comparisons"
    yield Row(what, measured, "two runs", "0.5, none and none", is_met)


def conversations():
    found = collections.defaultdict(list)
    with STEPS.open() as file:
        for row in csv.DictReader(file):
            sizes = int(row["characters_sent"]), int(row["characters_returned"])
            found[f"{row['task']}.{row['trial']}"].append(
                [*sizes, re.findall(r"\w+", row["tools"])]
            )
    return found


def tool_rows(folder):
    recorded = conversations()
    tools = sorted({tool for steps in recorded.values() for *_, used in steps for tool in used})
    suite = [
        {"id": name, "task": {"id": name, "steps": steps}, "checks": [{"equals": "done"}]}
        for name, steps in recorded.items()
    ]
    billed = []

    def respond(asked):
        tokens_in, tokens_out = asked.body["sent"] // 4, asked.body["returned"] // 4
        billed.append(tokens_in * 2.5 + tokens_out * 10)  # GPT-4o's prices.
        usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out}
        return web.json_response({"choices": [{"message": {"content": "ok"}}], "usage": usage})

    def cost(tool, **options):
        billed.clear()
        compare(
            "agent.py",
            write_lines(folder / "suite.jsonl", suite),
            params={"url": provider.url, "changed": tool},
            baseline_params={"changed": "none"},
            model_hosts=[provider.url],
            parallel=os.cpu_count(),
            **options,
        )
        provider.asked.clear()
        return sum(billed)

    project = write(folder / "replaying/agent.py", CALLING + REPLAYING).parent
    with Provider(respond) as provider, contextlib.chdir(project):
        two_runs = cost(tools[0], share=False, run_id="apart")
        fresh = [cost(tool) / two_runs for tool in tools]
        reused = [cost(tool, reuse="runs/apart-a") / two_runs for tool in tools]
    what = f"Each of {len(tools)} tools changed in turn, {len(suite)} conversations"
    for name, shares, most in ((what, fresh, 0.62), ("… with `--reuse`", reused, 0.12)):
        mean = statistics.fmean(shares)
        measured = f"mean {mean:.3f}, from {min(shares):.2f} to {max(shares):.2f}"
        yield Row(name, measured, "the cost of two runs", f"≤ {most}", mean <= most)
