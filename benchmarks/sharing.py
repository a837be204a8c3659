"""What shared replies save, through real `compare` runs against a scripted provider."""

import collections
import contextlib
import csv
import functools
import io
import os
import random
import re
import statistics
from concurrent.futures import ProcessPoolExecutor

from aiohttp import web

from agency_eval import ScriptedModel, compare
from benchmarks.comparing import HARM_DRAWS, HARMS, by_benchmark
from benchmarks.harness import SHARED, Row
from benchmarks.replaying import is_worse, replay_compare
from benchmarks.trials import FOLDER, harmed, systems
from tests.support.files import write, write_lines
from tests.support.provider import Provider, Say
from tests.support.server import prefers_good

STEPS = SHARED / "data/conversations/tau_bench_steps.csv"
ROUNDS = 5
CALLING = """
import base64, functools, http.client, json, os, urllib.parse

@functools.cache
def connect():
    proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
    login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
    return http.client.HTTPConnection(proxy.hostname, proxy.port), login

def ask(url, text, **more):
    connection, login = connect()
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
    if FOLDER.exists():
        yield from gate_rows()


def unreached_rows(folder):
    chance = random.Random(0)
    suite = [{"task": str(n), "goal": "g", "checks": [{"matches": "[0-5]$"}]} for n in range(40)]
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


def replay_shared(system, chance, count, rates):
    """Return whether a harm is caught, and the paid runs an input, if it reaches a fifth.

    An input that is not reached gives both sides one result, for the price of one run. One that
    is reached is taken to share nothing.
    """
    size, result, chosen = harmed(system, chance, count, rates)
    others = [index for index in range(size) if index not in chosen]
    reached = {*chosen, *chance.sample(others, max(0, size // 5 - count))}
    paid_for = functools.cache(result)
    analysis, _, _ = replay_compare(size, lambda i, side, n: paid_for(i, side * (i in reached), n))
    named = {int(found.input_id) for found in analysis.regressions if found.confirmed}
    is_caught = is_worse(analysis) and (rates != (1, 0) or named >= set(chosen))
    return is_caught, paid_for.cache_info().currsize / size


def gate_figures(system, count, rates):
    chance = random.Random(f"{system} {count} {rates}")
    drawn = [replay_shared(system, chance, count, rates) for _ in range(HARM_DRAWS)]
    return list(map(statistics.fmean, zip(*drawn, strict=True)))


def gate_rows():
    with ProcessPoolExecutor() as pool:
        for what, (count, rates, least) in HARMS.items():
            futures = {name: pool.submit(gate_figures, name, count, rates) for name in systems()}
            found = {name: future.result() for name, future in futures.items()}
            caught, runs = (by_benchmark({s: x[n] for s, x in found.items()}) for n in (0, 1))
            measured = "{:.0%}; {:.0%}, at {:.2f}; {:.2f} paid runs".format(*caught, *runs)
            target = f"{least:.0%}, at 1.7" if count == 1 else f"{least:.0%}"
            is_met = min(caught) >= least and (count > 1 or max(runs) <= 1.7)
            yield Row(f"Caught, with a fifth reached: {what}", measured, "", target, is_met)
