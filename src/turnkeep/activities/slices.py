"""Slices as activities see them.

A slice outlives its activity: Temporal cancels a healthy one after a short outage, and the model call must go on. So an
activity only watches the slice, and a later one can adopt it. If none does, the workflow may have been terminated.
"""

import asyncio
from contextlib import suppress

from temporalio import activity

from turnkeep.contracts import endings
from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.contracts.runs import Ticket
from turnkeep.contracts.tasks import Tasks
from turnkeep.contracts.workflows import Progress
from turnkeep.dispatch.temporal import Temporal
from turnkeep.runs.ending import Ender
from turnkeep.runs.runner import Runner

ORPHAN_CHECK_SECONDS = 2


class Slices:
    def __init__(self, runner: Runner, ender: Ender, temporal: Temporal, background: Tasks) -> None:
        self.runner = runner
        self._ender = ender
        self._temporal = temporal
        self._background = background
        self._orphans: dict[str, asyncio.Task[None]] = {}

    async def advance(self, ticket: Ticket, frames: int, *, patience: float | None = None) -> Progress:
        if minder := self._orphans.pop(ticket.token, None):
            minder.cancel()
        running = self.runner.advance(ticket, frames, activity.info().workflow_run_id)
        try:
            await asyncio.wait([running], timeout=patience)
        finally:
            if not running.done() and ticket.token not in self._orphans:
                self._orphans[ticket.token] = self._background.spawn(self._mind(ticket, running))
        if running.done() and not running.cancelled():
            return running.result()
        return Progress("more", max(frames, self.runner.stored_frames(ticket)))

    async def _mind(self, ticket: Ticket, running: asyncio.Task[Progress]) -> None:
        while (await asyncio.wait([running], timeout=ORPHAN_CHECK_SECONDS))[1]:
            if await self._temporal.state(ticket) == "gone":
                with suppress(StoreUnavailable):
                    await self._ender.end(ticket.ref, endings.WORKFLOW_LOST, token=ticket.token)
        del self._orphans[ticket.token]
