"""One Redis connection that follows a changing set of channels, and reconnects."""

import asyncio
from collections.abc import Callable

from turnkeep.store.connection import TIMEOUT_SECONDS
from turnkeep.store.database import RETRY_SECONDS
from turnkeep.store.pipe import bare_connection, pack


class Subscriber:
    def __init__(
        self, url: str, on_message: Callable[[str, bytes], None], on_subscribed: Callable[[str], None]
    ) -> None:
        """`on_subscribed` is called each time a channel goes live. Whatever came before that was missed."""
        self._connection = bare_connection(url)
        self._on_message = on_message
        self._on_subscribed = on_subscribed
        self._channels: set[str] = set()
        self._commands: list[bytes] = []
        self._changed = asyncio.Event()
        self._heard = False

    def follow(self, channel: str, wanted: bool) -> None:
        if wanted != (channel in self._channels):
            self._channels ^= {channel}
            self._commands.append(pack(("SUBSCRIBE" if wanted else "UNSUBSCRIBE", channel)))
            self._changed.set()

    async def run(self) -> None:
        while True:
            self._commands = [pack(("SUBSCRIBE", channel)) for channel in self._channels]
            try:
                async with asyncio.timeout(2 * TIMEOUT_SECONDS):
                    await self._connection.connect()  # type: ignore[no-untyped-call]
                self._changed.set()
                async with asyncio.TaskGroup() as group:
                    for work in (self._write, self._read, self._check_alive):
                        group.create_task(work())
            except Exception:
                await asyncio.sleep(RETRY_SECONDS)
            finally:
                await self._connection.disconnect(nowait=True)

    async def _write(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            if not self._connection.is_connected:
                raise ConnectionError  # sending would reconnect, without the channels
            commands, self._commands = self._commands, []
            await self._connection.send_packed_command(b"".join(commands), check_health=False)

    async def _read(self) -> None:
        while True:
            kind, *detail = await self._connection.read_response()
            self._heard = True
            if kind == b"message":
                self._on_message(detail[0].decode(), detail[1])
            elif kind == b"subscribe":
                self._on_subscribed(detail[0].decode())

    async def _check_alive(self) -> None:
        while True:
            self._heard = False
            self._commands.append(pack(("PING",)))
            self._changed.set()
            await asyncio.sleep(2 * TIMEOUT_SECONDS)
            if not self._heard:
                raise TimeoutError
