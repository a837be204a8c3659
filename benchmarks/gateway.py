"""The time that the gateway adds to a call, and to many streams at once.

The provider and the client are processes of their own, and both connections use TLS.
"""

import asyncio
import collections
import contextlib
import json
import multiprocessing
import ssl
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import aiohttp
import psutil
import trustme

from agency_eval.gateway.gateway import Gateway
from benchmarks.harness import Row, at_most
from tests.support.provider import Provider, Say

CALLS = 300
STREAMS = 200
ROUNDS = 4
SECONDS_AN_EVENT = 0.05
_serving = contextlib.ExitStack()


def serve(authority_file):
    def respond(asked):
        is_long = "long" in asked.body
        return Say("word " * (100 if is_long else 10), pause=SECONDS_AN_EVENT * is_long)

    authority = trustme.CA()
    authority.cert_pem.write_to_path(authority_file)
    provider = _serving.enter_context(Provider(respond, authority))
    provider.asked = collections.deque(maxlen=1)
    return provider.url


def request(kilobytes, **fields):
    messages = [{"role": "user", "content": f"{n} " + "word " * 200} for n in range(kilobytes)]
    return json.dumps({"model": "gpt-4o", "messages": messages, **fields}).encode()


def session(trusted):
    context = ssl.create_default_context(cafile=trusted)
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, ssl=context))


def time_calls(url, variables, body):
    """Return the median seconds to a reply's first byte, directly and through the gateway."""

    async def run():
        times = {None: [], variables["HTTPS_PROXY"]: []}
        async with session(variables["SSL_CERT_FILE"]) as client:
            for _ in range(CALLS):
                for proxy, taken in times.items():
                    started = time.perf_counter()
                    async with client.post(url, data=body, proxy=proxy) as reply:
                        await reply.content.readany()
                        taken.append(time.perf_counter() - started)
                        await reply.read()
                    await asyncio.sleep(0.002)
        return [statistics.median(taken) for taken in times.values()]

    return asyncio.run(run())


def time_streams(url, trusted, proxies):
    async def stream(client, proxy):
        async with client.post(url, data=request(4, stream=True, long=1), proxy=proxy) as reply:
            assert (await reply.read()).endswith(b"[DONE]\n\n")

    async def run():
        async with session(trusted) as client:
            started = time.perf_counter()
            await asyncio.gather(*(stream(client, proxy) for proxy in proxies))
            return time.perf_counter() - started

    return asyncio.run(run())


def rows(folder):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as server, ProcessPoolExecutor(1, spawn) as client:
        trusted = str(folder / "authority.pem")
        host = server.submit(serve, trusted).result()
        url = f"{host}/v1/chat/completions"
        with contextlib.closing(Gateway({"SSL_CERT_FILE": trusted}, model_hosts=[host])) as gateway:
            yield from _call_rows(gateway, client, url)
            yield from _stream_rows(gateway, client, url)
        server.submit(stop).result()


def stop():
    _serving.close()


def _call_rows(gateway, client, url):
    cases = {
        "a call of 4 kB": request(4),
        "its first streamed byte": request(4, stream=True),
        "a call of 100 kB": request(100),
    }
    for what, body in cases.items():
        with gateway.passage() as passage:
            direct, through = client.submit(
                time_calls, url, passage.ticket.variables, body
            ).result()
        added = 1000 * (through - direct)
        baseline = f"direct: {1000 * direct:.2f} ms"
        yield Row(
            f"Gateway: time added to {what}", f"{added:.2f} ms", baseline, "≤ 2 ms", added <= 2
        )


def _stream_rows(gateway, client, url):
    trusted = gateway.trust["SSL_CERT_FILE"]
    direct, through, memory = [], [], []
    for _ in range(ROUNDS):
        direct.append(client.submit(time_streams, url, trusted, [None] * STREAMS).result())
        with contextlib.ExitStack() as stack:
            passages = [stack.enter_context(gateway.passage()) for _ in range(STREAMS)]
            proxies = [passage.ticket.variables["HTTPS_PROXY"] for passage in passages]
            through.append(client.submit(time_streams, url, trusted, proxies).result())
        memory.append(psutil.Process().memory_info().rss / 2**20)
    what = f"Gateway: {STREAMS} streams at once"
    yield at_most(what, min(through), min(direct), 1.1, "s", "direct")
    yield at_most(f"{what}, memory after {ROUNDS} rounds", memory[-1], memory[0], 1.2, "MB", "one")
