"""`judge` against a loopback server, with the cache on."""

import os
import random
import shutil
import subprocess
import tempfile
import time

from benchmarks import inputs
from benchmarks.harness import AGENCY_EVAL, ROOT, Row, at_most, measure, python
from tests.support.files import read, wait_until, write
from tests.support.server import DROP, Http, Server, Text, prefers_good

BARE_LOOP = """
import asyncio, json, sys, openai
async def main(body, count):
    client, waiting = openai.AsyncOpenAI(), iter(range(count))
    async def worker():
        for _ in waiting:
            await client.chat.completions.create(**body)
    await asyncio.gather(*(worker() for _ in range(16)))
asyncio.run(main(json.load(open(sys.argv[1])), int(sys.argv[2])))
"""
# For each SDK, the least that a program can do to make a call with it.
ONE_BARE_CALL = {
    "openai": "import openai; openai.OpenAI().chat.completions.create(",
    "anthropic": "import anthropic; anthropic.Anthropic().messages.create(max_tokens=9, ",
}
ARGUMENTS = "model='m', messages=[{'role': 'user', 'content': 'Hello'}])"


def fresh_cache(folder, server):
    return server.env | {"AGENCY_EVAL_CACHE_DIR": tempfile.mkdtemp(dir=folder)}


def judge(folder, server, runs, *flags, env=None):
    command = [*AGENCY_EVAL, "judge", *runs, "-o", folder / "v.json", *flags]
    return measure(command, env=env or fresh_cache(folder, server))


def cpu_ms_a_call(cost_of_calls, few=60, many=3000):
    """The slope between a short job and a long one, which leaves start-up out."""
    short, long = (min(cost_of_calls(count).cpu_seconds for _ in range(2)) for count in (few, many))
    return (long - short) / (many - few) * 1000


def our_cpu_ms(folder, server):
    runs = {calls: inputs.run_pair(folder, calls // 3) for calls in (60, 3000)}
    return cpu_ms_a_call(lambda calls: judge(folder, server, runs[calls]))


def seconds_to_the_first_call(folder, command):
    """From the start of a process until the server has its first request: the best of five."""
    arrivals, waits = [], []
    with Server(lambda call: arrivals.append(time.perf_counter()) or prefers_good(call)) as server:
        for _ in range(5):
            env = os.environ | fresh_cache(folder, server)
            env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "none"}
            arrivals.clear()
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
            waits.append(arrivals[0] - started)
    return min(waits)


def start_up_rows(folder):
    examples = shutil.copytree(ROOT / "examples", folder / "project/examples")
    sides = "--agent", examples / "new_agent.py", "--baseline-agent", examples / "old_agent.py"
    commands = {
        "judge": [*inputs.run_pair(folder, 8), "-o", folder / "v.json"],
        "compare": [*sides, "--inputs", examples / "suite.yaml"],
    }
    for sdk, call in ONE_BARE_CALL.items():
        bare = seconds_to_the_first_call(folder, python(call + ARGUMENTS))
        for name, arguments in commands.items():
            command = [*AGENCY_EVAL, name, *arguments, "--judge", sdk]
            ours = seconds_to_the_first_call(examples.parent, command)
            yield Row(
                f"A small `{name}` with `{sdk}`, to its first call",
                f"{ours:.2f} s, ratio {ours / bare:.2f}",
                f"one bare SDK call: {bare:.2f} s",
            )


def rows(folder):
    yield from start_up_rows(folder)
    runs = inputs.run_pair(folder, 1000)
    with Server(latency=0.2) as server:
        took = judge(folder, server, runs, "--concurrency", "64").seconds
    yield at_most(
        "3,000 calls of 200 ms, concurrency 64", took, 3000 * 0.2 / 64, 1.25, "s", "ideal"
    )
    clean = outcomes(folder)
    with Server() as server:
        ours, body = our_cpu_ms(folder, server), write(folder / "body.json", server.calls[0].body)
        bare = cpu_ms_a_call(lambda calls: measure(python(BARE_LOOP, body, calls), env=server.env))
    yield at_most("CPU a call", ours, bare, 1, "ms", "a bare SDK loop")

    chance, faults = random.Random(0), [Http(429), Http(500), DROP, Text("not JSON")]
    with Server(
        lambda call: chance.choice(faults) if chance.random() < 0.2 else prefers_good(call)
    ) as server:
        took = judge(folder, server, runs).seconds
    is_same = outcomes(folder) == clean
    measured = f"{'the same' if is_same else 'another'} verdict, in {took:.0f} s"
    yield Row("One call in five fails, 1,000 inputs", measured, "", "the same", is_same)

    with Server(latency=0.2) as server:
        server.respond = lambda call: Http(429) if server.in_flight >= 8 else prefers_good(call)
        took = judge(folder, server, inputs.run_pair(folder, 200), "--concurrency", "64").seconds
    yield at_most(
        "600 calls, 8 admitted at once, concurrency 64", took, 600 * 0.2 / 8, 1.5, "s", "ideal"
    )
    yield from resumed_rows(folder, runs)
    with Server() as server:
        some, many = (
            judge(folder, server, inputs.run_pair(folder, size, 2000)) for size in (2000, 20_000)
        )
    yield at_most("Judge 20,000 inputs of 2 KB", many.seconds, some.seconds, 11, "s", "2,000")
    yield Row("… its memory", f"{many.peak_mb:.0f} MB", "", "400 MB", many.peak_mb < 400)


def outcomes(folder):
    return [
        (item["inputId"], item["winner"], item["confidence"])
        for item in read(folder / "v.json")["perInput"]
    ]


def resumed_rows(folder, runs):
    with Server(latency=0.02) as server:
        env = fresh_cache(folder, server)
        job = subprocess.Popen(
            [*AGENCY_EVAL, "judge", *runs],
            cwd=folder,
            env=os.environ | env,
            stderr=subprocess.DEVNULL,
        )
        wait_until(lambda: len(server.calls) >= 1500)
        job.kill()
        job.wait()
        judge(folder, server, runs, env=env)
        repeated = len(server.calls) - 3000
        yield Row(
            "`kill -9` halfway, then again",
            f"{repeated} calls repeated",
            "16 in flight",
            "16",
            repeated <= 16,
        )
        took = judge(folder, server, runs, env=env).seconds
        calls = len(server.calls) - 3000 - repeated
        yield Row(
            "The same 3,000 calls again", f"{calls} calls, {took:.2f} s", "", "no call", calls == 0
        )
