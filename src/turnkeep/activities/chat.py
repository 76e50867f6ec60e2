"""The activities on the chat task queue."""

from temporalio import activity

from turnkeep.activities.heartbeats import frames_at_last_heartbeat, heartbeating, without_exception_text
from turnkeep.activities.slices import Slices
from turnkeep.contracts import frames
from turnkeep.contracts.outcomes import Finished, Transcript
from turnkeep.contracts.workflows import Progress, StepInput
from turnkeep.store.fences import Taken
from turnkeep.store.opened import Store

BEGIN_SECONDS = 15
"""Renewing a workflow task costs Temporal more than a heartbeat does, so a longer slice is handed to `advance`."""


class ChatActivities:
    def __init__(self, slices: Slices, store: Store, *, slice_seconds: float) -> None:
        self._slices = slices
        self._store = store
        self._begin_seconds = min(BEGIN_SECONDS, slice_seconds)

    @activity.defn
    async def begin(self, step: StepInput) -> Progress:
        runner, ticket = self._slices.runner, step.ticket
        if not self._begin_seconds or (runner.is_full and ticket not in runner.arrivals):
            return Progress("more")
        with without_exception_text():
            return await self._slices.advance(ticket, step.frames, patience=self._begin_seconds)

    @activity.defn
    async def advance(self, step: StepInput) -> Progress:
        ticket, seen = step.ticket, max(step.frames, frames_at_last_heartbeat())
        with heartbeating(lambda: max(seen, self._slices.runner.stored_frames(ticket))):
            return await self._slices.advance(ticket, seen)

    @activity.defn
    async def smoke(self, step: StepInput) -> None:
        with without_exception_text():
            taken = await self._store.fences.take(step.ticket, activity.info().workflow_run_id)
            if isinstance(taken, Taken):
                taken.writer.emit("start", frames.Start(version=frames.VERSION, run_id=step.run_id))
                taken.writer.emit("text", frames.Delta(delta="ok"))
                await taken.writer.finish(Finished("completed", Transcript("ok"), "end_turn"))
