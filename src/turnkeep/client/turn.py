"""One run's stream, followed across lost connections."""

import asyncio
import random
from collections.abc import AsyncGenerator, Generator
from typing import Any, Self, cast
from urllib.parse import quote

import httpx2

from turnkeep.client.connection import ApiError, Connection, Unreachable
from turnkeep.contracts import jsonio
from turnkeep.contracts.frames import Done, Error, Frame, answer_text
from turnkeep.contracts.jsonio import Json

RECONNECT_SECONDS = (0.05, 0.4)


class Turn:
    """Iterate for each frame, exactly once, or await it for the end. Leaving early cancels nothing."""

    def __init__(self, connection: Connection, run_id: str, request: Json | None = None) -> None:
        self.run_id = run_id
        self.frames: list[Frame] = []
        """Those that still stand: `rewind` has been applied."""
        self.dispatch_path: str | None = None
        self.done: Done | None = None
        self.error: Error | None = None
        self._connection = connection
        self._path = f"/runs/{quote(run_id, safe='')}"
        self._unsent = request
        self._attempted = False
        self._next = 0

    @property
    def text(self) -> str:
        return answer_text(self.frames)

    async def is_pending(self, tool_call_id: str) -> bool:
        """Whether an approval still waits. A stream that is read again shows those that were answered, too."""
        status = jsonio.loads(await self._connection.call("GET", self._path))
        return any(approval["id"] == tool_call_id for approval in status["approvals"])

    async def approve(self, tool_call_id: str, approved: bool = True) -> None:
        path = f"{self._path}/approvals/{quote(tool_call_id, safe='')}"
        try:
            await self._connection.call("POST", path, {"approved": approved})
        except ApiError as error:
            # Our own answer may have arrived, and its reply been lost.
            if error.details.get("verdict") != ("approved" if approved else "denied"):
                raise

    async def cancel(self) -> None:
        """Stop the run and keep its partial answer. The stream then ends with `done`."""
        if self._unsent and self._attempted:
            # The request may be on its way, and would start the run after the cancel. Sent again, it is that run.
            await (await self._connect()).aclose()
        await self._connection.call("POST", f"{self._path}/cancel")

    async def __aiter__(self) -> AsyncGenerator[Frame, None]:
        while not self.done:
            response = await self._connect()
            try:
                if response.status_code == 204:
                    return
                async for event in httpx2.EventSource(response, max_event_size=None):
                    if int(event.id) >= self._next:  # or another iterator of this turn has had it
                        yield self._apply(Frame(int(event.id), event.event, jsonio.loads(event.data)))
            except httpx2.SSEError:
                raise Unreachable(f"{self._connection.url} sent no stream. Is it a Turnkeep gateway?") from None
            except httpx2.TransportError:
                pass
            finally:
                await response.aclose()
            if not self.done:
                # Spreads out the readers that a stopping gateway lets go all at once.
                await asyncio.sleep(random.uniform(*RECONNECT_SECONDS))

    def __await__(self) -> Generator[Any, None, Self]:
        return self._read_to_end().__await__()

    async def _read_to_end(self) -> Self:
        async for _ in self:
            pass
        return self

    async def _connect(self) -> httpx2.Response:
        if self._unsent:
            self._attempted = True
            response = await self._connection.open("POST", "", self._unsent)
        else:
            response = await self._connection.open("GET", f"{self._path}/stream", query={"start_index": self._next})
        self._unsent = None
        self.dispatch_path = response.headers.get("x-dispatch-path")
        return response

    def _apply(self, frame: Frame) -> Frame:
        self._next = frame.id + 1
        if frame.event == "rewind":
            self.frames = [kept for kept in self.frames if kept.id <= frame.data["after"]]
            return frame
        self.frames.append(frame)
        if frame.event == "error":
            self.error = cast(Error, frame.data)
        elif frame.event == "done":
            self.done = cast(Done, frame.data)
        return frame
