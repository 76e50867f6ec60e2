"""Waiting for one of a job's slots. A waiting workflow holds no worker: it sleeps until it is told."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.contracts.runs import LIVE, RunRecord, Ticket
from turnkeep.contracts.tasks import Tasks
from turnkeep.store.runs import Runs
from turnkeep.store.slots import Slots, SlotState

Wake = Callable[[Ticket], Awaitable[None]]
"""Tells a job's workflow that it has a slot. It may fail silently, since `check_holders` tells it again."""

LONGEST_CHECK_MS = 60_000


class SlotQueue:
    def __init__(self, slots: Slots, runs: Runs, wake: Wake, background: Tasks) -> None:
        self.slots = slots
        self._runs = runs
        self._wake = wake
        self._background = background

    async def ask(self, record: RunRecord) -> SlotState:
        state = await self.slots.ask(record.ticket, record.user_id or "", busy=record.phase == "held")
        self._tell([ticket for ticket in state.granted if ticket != record.ticket])
        return state

    async def leave(self, ticket: Ticket) -> None:
        self._tell((await self.slots.leave(ticket)).granted)

    async def set_paused(self, paused: bool) -> SlotState:
        await self.slots.set_paused(paused)
        return await self._fill()

    async def check_holders(self) -> None:
        """Mend what a dead process left: a slot that was not given back, or a job that was not told."""
        await self._fill()
        await asyncio.gather(*map(self._check, await self.slots.holders_to_check()))

    async def _fill(self) -> SlotState:
        state = await self.slots.fill()
        self._tell(state.granted)
        return state

    def _tell(self, granted: list[Ticket]) -> None:
        for ticket in granted:
            self._background.spawn(self._look_after(ticket))

    async def _look_after(self, holder: Ticket) -> RunRecord | None:
        """Gives the run if its workflow had to be woken."""
        with suppress(StoreUnavailable):
            record = await self._runs.get(holder.ref)
            if record is None or record.token != holder.token or record.phase not in LIVE:
                await self.leave(holder)
            elif record.path == "workflow" and record.phase != "held":
                await self._wake(holder)
                return record
        return None

    async def _check(self, holder: Ticket) -> None:
        if idle := await self._look_after(holder):
            # Its workflow may be gone, and the sweeper should find that out before the queue stalls.
            await self._runs.update(holder.ref, ["started"], {}, token=holder.token, due_ms=0)
            # Or no worker is up, and a signal every few seconds would fill its history.
            idle_ms = max(0, int(time.time() * 1000) - idle.since)
            await self.slots.put_off_check(holder, min(idle_ms // 4, LONGEST_CHECK_MS))
