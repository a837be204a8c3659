"""One end of an HTTP/1.1 connection, and joining two connections into a tunnel."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

import h11

from agency_eval.core.sync import task_group

T = TypeVar("T")
Headers = list[tuple[bytes, bytes]]
BROKEN = (OSError, h11.ProtocolError)
"""What is raised when a connection fails, or its other end doesn't speak HTTP."""

_READ_BYTES = 2**18
_MAX_HEAD_BYTES = 2**20


class HungUp(ConnectionError):
    """The agent closed its connection."""


class Connection:
    """Reads and writes HTTP as the server of an agent, or as the client of a host."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, is_server: bool
    ) -> None:
        self.reader, self.writer = reader, writer
        self._is_server = is_server
        self._unsent: list[bytes] = []
        self.start_over()

    def start_over(self) -> None:
        """Speak HTTP afresh, within a tunnel that was just made."""
        role = h11.SERVER if self._is_server else h11.CLIENT
        self.http = h11.Connection(role, max_incomplete_event_size=_MAX_HEAD_BYTES)

    async def next_event(self) -> Any:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            await self.receive()
        return event

    async def receive(self) -> None:
        self.http.receive_data(await self.reader.read(_READ_BYTES))

    async def next_part(self) -> bytes | None:
        """Return the next part of a message's body, or None at its end."""
        event = await self.next_event()
        return bytes(event.data) if isinstance(event, h11.Data) else None

    def send(self, event: h11.Event) -> None:
        """Queue an event, so that those which came together leave together."""
        self._unsent += self.http.send_with_data_passthrough(event) or ()

    async def flush(self) -> None:
        if self._unsent:
            data, self._unsent = b"".join(self._unsent), []
            self.writer.write(data)
            await self.writer.drain()

    async def answer(self, status: int, headers: Headers, body: bytes = b"") -> None:
        """Send a whole reply of our own."""
        length = (b"content-length", str(len(body)).encode())
        self.send(h11.Response(status_code=status, headers=[*headers, length]))
        self.send(h11.Data(body))
        self.send(h11.EndOfMessage())
        await self.flush()

    def start_next_exchange(self) -> bool:
        """Get ready for another request, and say whether the connection can take one."""
        if self.http.our_state is h11.DONE and self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return self.http.our_state is h11.IDLE and not self.writer.is_closing()

    async def until_hung_up(self) -> None:
        """Wait, once a request is read whole, and raise HungUp if the agent stops waiting."""
        with contextlib.suppress(OSError):
            while data := await self.reader.read(_READ_BYTES):
                self.http.receive_data(data)
        raise HungUp

    async def peek(self) -> bytes:
        """Return the next bytes, and leave them to be read. Reading must be paused."""
        loop = asyncio.get_running_loop()
        arrived = asyncio.Event()
        with self.writer.get_extra_info("socket").dup() as copy:
            loop.add_reader(copy, arrived.set)
            try:
                await arrived.wait()
            finally:
                loop.remove_reader(copy)
            return bytes(copy.recv(_READ_BYTES, socket.MSG_PEEK))

    @property
    def transport(self) -> asyncio.Transport:
        assert isinstance(self.writer.transport, asyncio.Transport)
        return self.writer.transport

    def close(self) -> None:
        self.writer.close()


async def while_watching(work: Awaitable[T], watch: Awaitable[object]) -> T:
    """Do `work`, unless `watch` raises first."""
    working, watching = asyncio.ensure_future(work), asyncio.ensure_future(watch)
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            watching.result()
        return await working
    finally:
        working.cancel()
        watching.cancel()
        await asyncio.gather(working, watching, return_exceptions=True)


async def tunnel(one: Connection, other: Connection) -> None:
    """Pass bytes both ways, untouched, until both ends have finished."""
    async with task_group() as group:
        group.create_task(_pipe(one, other))
        group.create_task(_pipe(other, one))


async def _pipe(source: Connection, target: Connection) -> None:
    target.writer.write(source.http.trailing_data[0])
    while data := await source.reader.read(_READ_BYTES):
        target.writer.write(data)
        await target.writer.drain()
    if target.writer.can_write_eof():
        target.writer.write_eof()
    else:
        target.close()


def header(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> str:
    """Return a header's value, or an empty text. `name` is in lower case."""
    return next((value.decode("latin-1") for key, value in headers if key.lower() == name), "")
