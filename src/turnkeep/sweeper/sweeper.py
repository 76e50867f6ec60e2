"""Every gateway sweeps the index of deadlines. A run that shows life moves its deadline, and is never seen here."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from turnkeep.contracts import endings
from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.contracts.runs import Ending, RunRecord, RunRef
from turnkeep.contracts.tasks import Tasks
from turnkeep.contracts.telemetry import Telemetry
from turnkeep.contracts.workflows import SMOKE
from turnkeep.dispatch.chat_lane import ChatLane
from turnkeep.dispatch.lane import Lane
from turnkeep.dispatch.temporal import Temporal
from turnkeep.runs.ending import Ender
from turnkeep.runs.outbox import Outbox
from turnkeep.runs.slice import report_if_overdue
from turnkeep.store.claims import ABANDON_MS
from turnkeep.store.runs import REVISIT_MS, Runs

SWEEP_SECONDS = 0.5
MOST_VISITS = 512
LONGEST_JOB_CHECK_MS = 600_000

SILENT_SWEEPS = 2
"""Sweeps that must find a gateway silent. They need Redis too, so an outage there does not count against it."""


@dataclass(frozen=True, slots=True)
class Patience:
    """Seconds that a chat turn may go without a worker."""

    before_it_began: float
    after_it_began: float


@dataclass(slots=True)
class Sweeper:
    runs: Runs
    ender: Ender
    outbox: Outbox
    temporal: Temporal
    chat: ChatLane
    lanes: Mapping[str, Lane]
    telemetry: Telemetry
    patience: Patience
    _visits: Tasks = field(default_factory=Tasks)
    _visiting: set[RunRef] = field(default_factory=set)

    async def close(self) -> None:
        await self._visits.cancel()

    async def sweep(self) -> None:
        if len(self._visiting) >= MOST_VISITS:
            return
        due = await self.runs.due()
        for ref in set(due.refs) - self._visiting:
            self._visiting.add(ref)
            self._visits.spawn(self._visit(ref, due.now))

    async def _visit(self, ref: RunRef, now: int) -> None:
        try:
            with suppress(StoreUnavailable):
                record = await self.runs.get(ref)
                if record is None or (ref.surface == SMOKE and record.phase == "ended"):
                    await self.runs.settle(ref, done=True)
                elif ref.surface == SMOKE:
                    await self.ender.end(ref, endings.NO_WORKER)
                elif ref.surface in self.lanes:  # otherwise it is for a gateway whose app has that job
                    await self._look_after(record, now)
        finally:
            self._visiting.discard(ref)

    async def _look_after(self, record: RunRecord, now: int) -> None:
        match record.phase:
            case "ended":
                await self.outbox.work_off(record)
            case "sealed":
                await self.ender.complete(record)
            case "void" if record.failed_attempts and now - record.since >= ABANDON_MS:
                await self.ender.end(record.ref, endings.ABANDONED, phases=["void"])
            case "waiting":
                _, decided = await self.runs.decide(record.ref, "expired", None)
                if decided and decided.phase == "ready":
                    await self.chat.resume(decided)
            case "ready":
                report_if_overdue(self.telemetry, record, now)
                await self.chat.resume(record)
            case "started" | "held" if record.path == "workflow":
                report_if_overdue(self.telemetry, record, now)
                await self._ask_temporal(record, now)
            case "claimed" | "started" | "held":
                if record.overdue >= SILENT_SWEEPS:
                    await self.lanes[record.ref.surface].gateway_died(record)
                else:
                    await self._note_silence(record)

    async def _ask_temporal(self, record: RunRecord, now: int) -> None:
        state = await self.temporal.state(record.ticket)
        if state == "gone":
            await self._end(record, endings.WORKFLOW_LOST)
        elif state == "completed":
            await self._end_after_workflow(record)
        elif not record.ref.is_chat:
            age_ms = now - record.created_at
            await self._note_silence(record, min(max(age_ms, REVISIT_MS), LONGEST_JOB_CHECK_MS))
        elif state == "running":  # "unknown" never means that the run is dead
            limit = self.patience.after_it_began if record.slices else self.patience.before_it_began
            if record.overdue and min((now - record.since) / 1000, self.temporal.steady_for()) >= limit:
                await self._end(record, endings.NO_WORKER, if_overdue=True)
            else:
                await self._note_silence(record)

    async def _end_after_workflow(self, record: RunRecord) -> None:
        """A workflow completes only after its run has ended or begun to wait, so Redis has lost that."""
        if not record.ref.is_chat:
            # Its result has been delivered, and must not be contradicted.
            await self.runs.update(record.ref, ["started", "held"], {"delivery": "delivered"}, token=record.token)
        await self._end(record, endings.STATE_LOST)

    async def _end(self, record: RunRecord, ending: Ending, *, if_overdue: bool = False) -> None:
        await self.ender.end(record.ref, ending, phases=["started", "held"], token=record.token, if_overdue=if_overdue)

    async def _note_silence(self, record: RunRecord, due_ms: int | None = None) -> None:
        await self.runs.update(
            record.ref, [record.phase], {"overdue": record.overdue + 1}, token=record.token, due_ms=due_ms
        )
