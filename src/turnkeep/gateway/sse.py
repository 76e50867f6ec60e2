"""The response that relays a reader's frames. They are bytes already, so a batch costs one write and nothing else."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from fastapi import Response
from starlette.types import Receive, Scope, Send

from turnkeep.contracts import frames
from turnkeep.gateway.encoders import Encoder
from turnkeep.runs.reader import Reader

TICK_SECONDS = 10
"""An idle stream gets a comment this often, and a client that takes nothing for a whole tick is dropped."""

RECHECK_TICKS = 3
KEEP_ALIVE = b": keep-alive\n\n"


class FrameResponse(Response):
    media_type = "text/event-stream"

    def __init__(
        self, reader: Reader, headers: Mapping[str, str], on_close: Callable[[bool], None], encoder: Encoder | None
    ) -> None:
        """`on_close` is told whether the client was sent all that it should get."""
        self.status_code = 200
        self.background = None
        self.init_headers({"cache-control": "no-store, no-transform", "x-accel-buffering": "no", **headers})
        self._reader = reader
        self._on_close = on_close
        self._encoder = encoder
        self._idle_ticks = 0
        self._sending = False
        self._ping = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop, whole = asyncio.get_running_loop(), False
        timer: asyncio.TimerHandle

        def tick() -> None:
            nonlocal timer
            timer = loop.call_later(TICK_SECONDS, tick)
            self._idle_ticks += 1
            if self._sending and self._idle_ticks > 1:
                timer.cancel()
                stall.reschedule(0)
            elif not self._sending:
                self._ping = True
                self._reader.wake(recheck=self._idle_ticks % RECHECK_TICKS == 0)

        watching, timer = loop.create_task(self._close_on_disconnect(receive)), loop.call_later(TICK_SECONDS, tick)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as stall:
                    whole = await self._relay(send)
        finally:
            timer.cancel()
            watching.cancel()
            self._reader.close()
            self._on_close(whole)

    async def _relay(self, send: Send) -> bool:
        """Whether the response ended where it should, and was not cut short."""
        reader, encoder = self._reader, self._encoder
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        more = True
        while more:
            body = await reader.read()
            more = not reader.finished
            if body:
                self._idle_ticks = 0
            if encoder:
                body = encoder.encode_batch(list(frames.decode(body))) if body else body
                more = more and not encoder.finished
                if not (more or encoder.finished or reader.saw_done):
                    body += encoder.cut_short()
            if self._ping and not body:
                body = KEEP_ALIVE
            if body or not more:
                self._ping, self._sending = False, True
                await send({"type": "http.response.body", "body": body, "more_body": more})
                self._sending = False
        return reader.saw_done or bool(encoder and encoder.finished)

    async def _close_on_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._reader.close()
