"""A TCP proxy that breaks on demand."""

import asyncio
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from turnkeep.testing.processes import HOST, free_port


class FaultProxy:
    """Stands before `target` ("host:port" or a URL), in a thread of its own. Point the client at `.address` or `.url`.

    Each fault lasts until `heal`.
    """

    def __init__(self, target):
        parts = urlsplit(target if "://" in target else f"tcp://{target}")
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.url = f"{parts.scheme}://{self.address}{parts.path}"
        self.dropped_replies = 0
        self.held_bytes = 0
        self._target = (parts.hostname, parts.port)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._server = None
        self._links = set()
        self._flowing = asyncio.Event()
        self._swallowing = False
        self._swallowing_replies = False
        self._delay = 0
        self._drop_after = None

    @property
    def connections(self):
        return len(self._links)

    def refuse(self):
        """Close the port and every open connection."""
        self._call(self._refuse())

    def cut(self):
        """Close the open connections, once. New ones work."""
        self._call(self._cut())

    def hang(self):
        """Accept connections and swallow what they send, for good. `heal` closes those that lost bytes."""
        self._swallowing = True

    def swallow_replies(self):
        """Deliver requests, and pass nothing back."""
        self._swallowing_replies = True

    def hold(self):
        """Keep all bytes back until `release`, which delivers them even if their sender has gone."""
        self._call(self._hold())

    def release(self):
        self.heal()

    def delay(self, seconds):
        """Add this much to each direction, so a round trip gains twice as much."""
        self._delay = seconds

    def drop_reply_to(self, marker):
        """Deliver the next request that holds these bytes, and close its connection instead of passing on the reply."""
        self._drop_after = marker

    def heal(self):
        self._call(self._heal())

    def __enter__(self):
        self._thread.start()
        self.heal()
        return self

    def __exit__(self, *_):
        self.refuse()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _hold(self):
        self._flowing.clear()

    async def _heal(self):
        self._swallowing = self._swallowing_replies = False
        self._delay, self._drop_after = 0, None
        await self._cut([link for link in self._links if link.lost_bytes or link.lost_replies])
        self._flowing.set()
        self._server = self._server or await asyncio.start_server(self._accept, HOST, self.port)

    async def _refuse(self):
        if self._server:
            self._server.close()
            self._server = None
        await self._cut()

    async def _cut(self, links=None):
        tasks = [link.task for link in (self._links if links is None else links)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _accept(self, client_reader, client_writer):
        link = _Link()
        self._links.add(link)
        writers = [client_writer]
        try:
            with suppress(OSError, ExceptionGroup, asyncio.CancelledError):
                server_reader, server_writer = await asyncio.open_connection(*self._target)
                writers.append(server_writer)
                async with asyncio.TaskGroup() as group:
                    for reader, writer in ((client_reader, server_writer), (server_reader, client_writer)):
                        queue = asyncio.Queue(64)
                        group.create_task(self._read(link, reader, queue, is_request=reader is client_reader))
                        group.create_task(self._write(queue, writer))
        finally:
            self._links.discard(link)
            for writer in writers:
                writer.close()

    async def _read(self, link, reader, queue, *, is_request):
        tail = b""
        with suppress(OSError):
            while data := await reader.read(65536):
                if self._swallowing or link.lost_bytes:
                    link.lost_bytes = True
                    continue
                if self._swallowing_replies and not is_request:
                    link.lost_replies = True
                    continue
                if is_request and (marker := self._drop_after):
                    if marker in tail + data:
                        self._drop_after, link.drop_reply = None, True
                    tail = (tail + data)[-len(marker) :]
                if link.drop_reply and not is_request:
                    self.dropped_replies += 1
                    break
                if not self._flowing.is_set():
                    self.held_bytes += len(data)
                await queue.put((self._loop.time() + self._delay, data))
        await queue.put((0, b""))

    async def _write(self, queue, writer):
        while True:
            due, data = await queue.get()
            await self._flowing.wait()
            if not data:
                writer.write_eof()
                return
            if (wait := due - self._loop.time()) > 0:
                await asyncio.sleep(wait)
            # A peer that has gone must not stop held bytes from reaching the other one.
            if not writer.is_closing():
                writer.write(data)
                with suppress(OSError):
                    await writer.drain()


class _Link:
    def __init__(self):
        self.task = asyncio.current_task()
        self.lost_bytes = False
        self.lost_replies = False
        self.drop_reply = False
