"""Waiting for one of a job's slots. A waiting workflow holds no worker: it sleeps until it is told."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.contracts.runs import LIVE, RunRecord, RunRef, Ticket
from turnkeep.contracts.tasks import Tasks
from turnkeep.store.runs import Runs
from turnkeep.store.slots import Slots, SlotState

Wake = Callable[[Ticket], Awaitable[None]]
"""Tells a job's workflow that it has a slot. It may fail silently, since `check_holders` tells it again."""


class SlotQueue:
    def __init__(self, slots: Slots, runs: Runs, wake: Wake, background: Tasks) -> None:
        self.slots = slots
        self._runs = runs
        self._wake = wake
        self._background = background

    async def ask(self, record: RunRecord) -> SlotState:
        state = await self.slots.ask(record.ref, record.user_id or "")
        self._tell([ref for ref in state.granted if ref != record.ref])
        return state

    async def leave(self, ref: RunRef) -> None:
        self._tell((await self.slots.leave(ref)).granted)

    async def check_holders(self) -> None:
        """Mend what a dead process left: a slot that was not given back, or a job that was not told."""
        granted = (await self.slots.fill()).granted
        await asyncio.gather(*map(self._look_after, {*granted, *await self.slots.holders_to_check()}))

    def _tell(self, granted: list[RunRef]) -> None:
        for ref in granted:
            self._background.spawn(self._look_after(ref))

    async def _look_after(self, holder: RunRef) -> None:
        with suppress(StoreUnavailable):
            record = await self._runs.get(holder)
            if record is None or record.phase not in LIVE:
                await self.leave(holder)
            elif record.path == "workflow" and record.slices == 0:
                await self._wake(record.ticket)
