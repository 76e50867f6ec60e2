import asyncio
import json
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from tests.chat.conftest import INLINE, fleet, http, model, serve
from tests.support import as_user

__all__ = ["fleet", "http", "model", "serve"]

PATIENCE_SECONDS = 60


def head(line, **headers):
    fields = {"Host": "gateway"} | as_user("ada") | {name.replace("_", "-"): value for name, value in headers.items()}
    return "\r\n".join([f"{line} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]).encode()


class Wire:
    """A bare connection to the test's own gateway, for what an HTTP library would not send."""

    def __init__(self, reader, writer):
        self._reader = reader
        self._writer = writer
        self._sending = None
        self.sent = 0

    def send(self, pieces, pause=0):
        """Carries on in the background, until the pieces or the connection end."""

        async def send():
            with suppress(OSError):
                for piece in pieces:
                    self._writer.write(piece)
                    await self._writer.drain()
                    self.sent += len(piece)
                    await asyncio.sleep(pause)

        self._sending = asyncio.create_task(send())
        return self

    async def response(self):
        """The status, and the error if there is one."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            lines = (await self._reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
            length = next(int(line.split()[1]) for line in lines if line.startswith("content-length"))
            return int(lines[0].split()[1]), json.loads(await self._reader.readexactly(length)).get("error")

    async def refusal(self):
        status, error = await self.response()
        return status, error["code"]

    async def is_hung_up(self):
        async with asyncio.timeout(PATIENCE_SECONDS):
            with suppress(ConnectionError):
                while await self._reader.read(2**16):
                    pass
        return True

    def close(self):
        if self._sending:
            self._sending.cancel()
        self._writer.transport.abort()


@pytest.fixture
async def connect():
    wires = []

    async def connect(url):
        wires.append(Wire(*await asyncio.open_connection("127.0.0.1", urlsplit(url).port)))
        return wires[-1]

    yield connect
    for wire in wires:
        wire.close()


@pytest.fixture
async def chat(serve):
    return await serve(worker=False, **INLINE)
