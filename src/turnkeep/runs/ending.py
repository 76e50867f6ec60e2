"""Giving a run its one final state."""

from collections.abc import Collection
from contextlib import suppress

from turnkeep.agent import transcript_of
from turnkeep.contracts import frames
from turnkeep.contracts.endings import STATE_LOST
from turnkeep.contracts.errors import FenceLost, StoreUnavailable
from turnkeep.contracts.outcomes import Finished, Transcript
from turnkeep.contracts.runs import LIVE, Ending, Phase, RunRecord, RunRef
from turnkeep.contracts.tasks import Tasks
from turnkeep.runs.outbox import Outbox
from turnkeep.store.opened import Store
from turnkeep.store.writer import Writer


class Ender:
    def __init__(self, store: Store, outbox: Outbox, background: Tasks) -> None:
        self._store = store
        self._outbox = outbox
        self._background = background

    async def finish(self, writer: Writer, result: Finished) -> RunRecord:
        """End a run as its holder."""
        record = await writer.finish(result)
        self._background.spawn(self._work_off(record, result))
        return record

    async def _work_off(self, record: RunRecord, result: Finished) -> None:
        with suppress(StoreUnavailable):  # the entry stays, for the sweeper
            await self._outbox.work_off(record, result)

    async def end(
        self,
        ref: RunRef,
        ending: Ending,
        *,
        phases: Collection[Phase] = LIVE,
        token: str | None = None,
        if_overdue: bool = False,
    ) -> RunRecord | None:
        """End a run from outside, whether its holder is healthy, frozen or dead. Returns the run as it then is.

        Sealing comes first, so that the frames which readers were shown are exactly the ones that make the answer.
        """
        record = await self._store.runs.seal(ref, ending, phases=phases, token=token, if_overdue=if_overdue)
        return await self.complete(record) if record and record.phase == "sealed" else record

    async def lose(self, ref: RunRef, frames_seen: int, last_known: RunRecord | None = None) -> None:
        """End a run of which Redis has lost something that it acknowledged."""
        record = await self._store.runs.seal_as_lost(ref, STATE_LOST, frames_seen, last_known)
        if record.phase == "sealed":
            await self.complete(record)

    async def complete(self, sealed: RunRecord) -> RunRecord | None:
        """Finish a sealed run from what is stored. Several processes may do this at once."""
        assert sealed.ending is not None
        ref, transcript = sealed.ref, Transcript()
        if sealed.frame_count:
            shown = frames.answer_text(await self._store.frames.all(ref))
            transcript = transcript_of(await self._store.runs.journal(ref), shown)
        writer = self._store.fences.for_sealed(sealed)
        try:
            return await self.finish(writer, sealed.ending.with_transcript(transcript))
        except FenceLost:
            return await self._store.runs.get(ref)
