"""The replies that the versions' trials of one input and number have in common."""

import asyncio
import re
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

import h11
import msgspec

from agency_eval.core.files import write_atomic
from agency_eval.gateway.connections import Headers
from agency_eval.gateway.exchanges import Capture, Exchange
from agency_eval.gateway.fingerprints import IDLE_COOKIE
from agency_eval.traces.writer import new_id

# These describe one connection or account, or may hold a key.
_UNSHARED_HEADER = re.compile(
    rb"content-(length|encoding)|transfer-encoding|connection|keep-alive|trailer|set-cookie"
    rb"|.*(organization|project|auth|key|secret|token\b).*"
)


class StoredReply(msgspec.Struct, rename="camel", kw_only=True):
    """A reply that another version's trial may be given. Times are as in a `Capture`."""

    id: str
    slot: str
    """The request's fingerprint, and how often its trial had sent it."""
    status: int
    headers: Headers
    head_at: float
    body: bytes
    """Compressed with zlib."""
    parts: list[tuple[float, int]]
    ended_at: float
    is_whole: bool
    """False if the agent that asked for it hung up."""
    expires: float | None = None
    is_stand_in: bool = False

    def stand_in(self) -> "StoredReply":
        """Return what says that there was this reply, without its content."""
        return msgspec.structs.replace(self, body=zlib.compress(b""), parts=[], is_stand_in=True)


def stored_reply(
    slot: str, capture: Capture, *, is_whole: bool, expires: float | None
) -> StoredReply | None:
    """Make a reply ready for sharing, unless it starts a session that is the asker's own."""
    cookies = (value for name, value in capture.headers if name == b"set-cookie")
    if not all(map(IDLE_COOKIE.match, cookies)):
        return None
    return StoredReply(
        id=new_id(),
        slot=slot,
        status=capture.status,
        headers=[pair for pair in capture.headers if not _UNSHARED_HEADER.fullmatch(pair[0])],
        head_at=capture.head_at,
        body=zlib.compress(capture.body, 1),
        parts=capture.parts,
        ended_at=capture.ended_at,
        is_whole=is_whole,
        expires=expires,
    )


def write_replies(path: Path, replies: list[StoredReply]) -> None:
    write_atomic(path, msgspec.msgpack.encode(replies))


def read_replies(path: Path) -> list[StoredReply]:
    """Read a trial's stored replies. If they are gone or damaged, the calls are made afresh."""
    try:
        replies = msgspec.msgpack.decode(path.read_bytes(), type=list[StoredReply])
        for reply in replies:
            zlib.decompress(reply.body)
    except (OSError, msgspec.DecodeError, zlib.error):
        return []
    return replies


class InFlight(msgspec.Struct):
    """A call that one trial has sent, and that others may wait for."""

    capture: Capture
    ended: asyncio.Event = msgspec.field(default_factory=asyncio.Event)


class SharedReplies:
    """The replies for one input and trial number, while any version's trial of it runs."""

    def __init__(self) -> None:
        self.in_flight: dict[str, InFlight] = {}
        self._replies: dict[str, dict[str, StoredReply]] = {}

    def add(self, replies: Iterable[StoredReply]) -> None:
        for reply in replies:
            if reply.expires is None or reply.expires > time.time():
                self._replies.setdefault(reply.slot, {})[reply.id] = reply

    def find(self, slot: str, excluded: set[str]) -> StoredReply | None:
        replies = self._replies.get(slot, {}).values()
        return next((reply for reply in replies if reply.id not in excluded), None)


async def replay(reply: StoredReply, exchange: Exchange, given: Capture) -> None:
    """Give the agent a reply at the pace at which it first came, and note in `given` what it got.

    So the trial takes as long as it would have, and its own timers and races go the same way.
    """

    async def wait_until(seconds: float) -> None:
        if seconds > exchange.seconds:
            await exchange.flush_to_agent()
            await asyncio.sleep(seconds - exchange.seconds)

    if not reply.status:
        await wait_until(reply.ended_at)
        return
    body, agent = zlib.decompress(reply.body), exchange.agent
    await wait_until(reply.head_at)
    agent.send(h11.Response(status_code=reply.status, headers=reply.headers))
    given.status, given.headers = reply.status, reply.headers
    for at, size in reply.parts:
        await wait_until(at)
        if part := body[len(given.body) : len(given.body) + size]:
            agent.send(h11.Data(part))
            given.body += part
    if reply.is_whole:
        agent.send(h11.EndOfMessage())
    else:
        await wait_until(reply.ended_at)
    await exchange.flush_to_agent()
