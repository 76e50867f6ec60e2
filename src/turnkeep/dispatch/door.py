"""Where a burst waits, before its claims. Sent to Temporal all at once, every one of its starts would time out."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from turnkeep.contracts.errors import Refusal, start_failed

PATIENCE_SECONDS = 25


class Door:
    def __init__(self, width: int) -> None:
        self._places = asyncio.Semaphore(width)
        self._waiting: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def passing(self) -> AsyncIterator[Refusal | None]:
        """Gives a refusal to a request that was not let through."""
        if refusal := await self._enter():
            yield refusal
            return
        try:
            yield None
        finally:
            self._places.release()

    def turn_away(self) -> None:
        """A start has failed, so those behind it hear at once, instead of each waiting out its own time-outs."""
        while self._waiting:
            if not (wait := self._waiting.pop()).expired():
                wait.reschedule(0)

    async def _enter(self) -> Refusal | None:
        if not self._places.locked():
            await self._places.acquire()
            return None
        wait = asyncio.timeout(PATIENCE_SECONDS)
        try:
            async with wait:
                self._waiting.add(wait)
                await self._places.acquire()
        except TimeoutError:
            if wait in self._waiting:
                return Refusal("overloaded", "Too many runs are starting at once.", retry_after=15)
            return start_failed()
        finally:
            self._waiting.discard(wait)
        return None
