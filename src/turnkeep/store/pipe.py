"""One Redis connection that many tasks share, with everything that they ask meanwhile sent in one round trip."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import hiredis
from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection

from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.store import scripts
from turnkeep.store.connection import PASSING_ERRORS, TIMEOUT_SECONDS

Argument = bytes | str | int | float

SLOWEST_BYTES_PER_SECOND = 4_000_000
_BROKEN: tuple[type[Exception], ...] = (*PASSING_ERRORS, exceptions.InvalidResponse)

pack: Callable[[tuple[Argument, ...]], bytes] = hiredis.pack_command  # type: ignore[assignment]


def pack_script(script: scripts.Script, keys: Sequence[str], *arguments: Argument) -> bytes:
    return pack(("EVALSHA", script.sha, len(keys), *keys, *arguments))


def bare_connection(url: str) -> AbstractConnection:
    """Its user sets the time-outs: the library's own cost a timer for every reply."""
    pool = ConnectionPool.from_url(
        url, protocol=2, socket_timeout=None, socket_connect_timeout=TIMEOUT_SECONDS, socket_keepalive=True
    )
    connection: AbstractConnection = pool.make_connection()  # type: ignore[no-untyped-call]
    return connection


class Request(Protocol):
    def command(self) -> bytes:
        """Called as late as possible, so that it can carry all that has piled up."""

    def answer(self, reply: Any) -> None:
        """Gets the reply, or an exception."""


class _Call:
    __slots__ = ("_packed", "future")

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self.future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def command(self) -> bytes:
        return self._packed

    def answer(self, reply: Any) -> None:
        if not self.future.done():
            self.future.set_result(reply)


class Pipe:
    def __init__(self, url: str) -> None:
        self._connection = bare_connection(url)
        self._queue: list[Request] = []
        self._due = False
        self._pause: asyncio.TimerHandle | None = None
        self._pump: asyncio.Task[None] | None = None
        self._wake: asyncio.Future[None] | None = None
        self.failed_at = float("-inf")
        """By the event loop's clock."""
        self.pace = 0.0
        """Seconds between round trips that carry only requests which can wait."""

    def submit(self, request: Request, *, can_wait: bool = False) -> None:
        self._queue.append(request)
        if self._pump is None:
            self._pump = asyncio.create_task(self._run())
        if not (can_wait and self._pause):
            self._due = True
            if self._wake and not self._wake.done():
                self._wake.set_result(None)

    def _end_pause(self) -> None:
        self._pause = None
        if self._queue:
            self.submit(self._queue.pop())

    async def call(self, *command: Argument) -> Any:
        return await self._send(pack(command))

    async def run(self, script: scripts.Script, keys: Sequence[str], *arguments: Argument) -> Any:
        return await self._send(pack_script(script, keys, *arguments))

    async def _send(self, packed: bytes) -> Any:
        # Every command is safe to repeat, and one more try hides a lost reply or a connection that died while idle.
        for _ in range(2):
            call = _Call(packed)
            self.submit(call)
            reply = await call.future
            if not isinstance(reply, StoreUnavailable):
                break
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def close(self) -> None:
        if self._pump:
            self._pump.cancel()
            await asyncio.wait([self._pump])
        await self._connection.disconnect(nowait=True)

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            if not self._due:
                self._wake = loop.create_future()
                await self._wake
            requests, self._queue, self._due = self._queue, [], False
            if self.pace and not self._pause:
                self._pause = loop.call_later(self.pace, self._end_pause)
            replies: list[Any] = []
            try:
                await self._exchange(b"".join([request.command() for request in requests]), len(requests), replies)
            except Exception as error:
                await self._connection.disconnect(nowait=True)
                self.failed_at = loop.time()
                replies += [StoreUnavailable(type(error).__name__) for _ in requests[len(replies) :]]
            for request, reply in zip(requests, replies, strict=True):
                request.answer(reply)

    async def _exchange(self, packed: bytes, count: int, replies: list[Any]) -> None:
        connection = self._connection
        async with asyncio.timeout(TIMEOUT_SECONDS + len(packed) / SLOWEST_BYTES_PER_SECOND):
            if not connection.is_connected:
                await connection.send_packed_command([pack(("SCRIPT", "LOAD", each.source)) for each in scripts.ALL])
                for _ in scripts.ALL:
                    await connection.read_response()
            await connection.send_packed_command(packed, check_health=False)
            for _ in range(count):
                try:
                    replies.append(await connection.read_response())
                except (exceptions.NoScriptError, exceptions.ReadOnlyError):
                    raise  # a new connection loads the scripts again, and finds the new primary
                except exceptions.ResponseError as error:
                    passing = isinstance(error, _BROKEN) or str(error).startswith(("MISCONF", "BUSY", "NOREPLICAS"))
                    replies.append(StoreUnavailable(type(error).__name__) if passing else error)
