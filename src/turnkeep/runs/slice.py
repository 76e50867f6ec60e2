"""One slice of a run, from taking the fence to giving it back."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import structlog

from turnkeep.agent import CallBroke, Models, Notice, Turn, run_slice
from turnkeep.contracts import endings, frames
from turnkeep.contracts.errors import FenceLost, StateLost
from turnkeep.contracts.outcomes import Finished, SliceOutcome, Waiting
from turnkeep.contracts.runs import Ending, RunRecord, Ticket
from turnkeep.contracts.telemetry import Fault, Started, StepFailed, Telemetry, UiValidationFailed
from turnkeep.contracts.workflows import Progress
from turnkeep.runs.arrivals import Arrival
from turnkeep.runs.coalescing import Coalescer
from turnkeep.runs.ending import Ender
from turnkeep.runs.surface import CannotRun, Surface
from turnkeep.runs.tracing import slice_span
from turnkeep.store.database import persistently
from turnkeep.store.fences import HeldElsewhere, NotTaken, Taken
from turnkeep.store.opened import Store
from turnkeep.store.writer import Writer

log = structlog.get_logger()

OVERDUE_MS = 3600 * 1000


def report_if_overdue(telemetry: Telemetry, record: RunRecord, now: int) -> None:
    if record.duration_ms(now) > OVERDUE_MS:
        telemetry.emit(Fault(record.scope, "run_overdue"))


@dataclass(frozen=True, slots=True)
class Services:
    store: Store
    models: Models
    ender: Ender
    telemetry: Telemetry
    slice_seconds: float
    coalesce_seconds: float


@dataclass(slots=True)
class Slice:
    services: Services
    surface: Surface
    ticket: Ticket
    frames_seen: int
    """How many frames Redis had acknowledged to earlier slices."""
    workflow_run_id: str | None
    must_move: Callable[[], bool]
    arrival: Arrival | None
    writer: Writer | None = None

    @property
    def stored_frames(self) -> int:
        return max(self.frames_seen, self.writer.stored_frames if self.writer else 0)

    async def run(self) -> Progress:
        try:
            taken = await self._take()
            if isinstance(taken, Progress):
                return taken
            self.writer = writer = taken.writer
            with self.services.store.fences.holding(writer), slice_span(writer.record, self.surface.step_name):
                return await self._hold(writer, taken.took_over)
        except StateLost:
            return await self._lose()
        except FenceLost:
            return Progress("more", self.stored_frames)  # the next take finds out what became of the run
        finally:
            if self.arrival:
                self.arrival.close()

    async def _take(self) -> Taken | Progress:
        store = self.services.store
        # A head start has been paid for, so its step is run here even during a drain.
        owes_a_step = self.arrival is not None
        while owes_a_step or not self.must_move():
            owes_a_step = False
            signalled = asyncio.Event()
            with store.relay.on_signal(self.ticket.ref, signalled.set):
                match await store.fences.take(self.ticket, self.workflow_run_id):
                    case Taken() as taken:
                        return taken
                    case NotTaken(record=None):
                        raise StateLost
                    case NotTaken():
                        return Progress("over", self.frames_seen)
                    case HeldElsewhere(lease_left):
                        with suppress(TimeoutError):
                            await asyncio.wait_for(signalled.wait(), lease_left)
        return Progress("more", self.frames_seen)

    async def _hold(self, writer: Writer, took_over: bool) -> Progress:
        record, telemetry = writer.record, self.services.telemetry
        if record.frame_count < self.frames_seen:
            raise StateLost
        if record.slices == 1 and record.path == "workflow":
            telemetry.emit(Started(record.scope, queue_latency_ms=record.duration_ms(record.since)))
        report_if_overdue(telemetry, record, record.since)
        if took_over:
            self._report_failure(record, record.failed_attempts, "executor_lost")
        if record.failed_attempts >= self.surface.max_attempts:
            return await self._end(writer, endings.ATTEMPTS_EXHAUSTED)
        if writer.frame_count == 0:
            writer.emit("start", frames.Start(version=frames.VERSION, run_id=record.ref.run_id))

        try:
            async with _until_lost(writer):
                outcome = await self._loop(writer)
        except CannotRun as refusal:
            return await self._end(writer, refusal.ending)
        except FenceLost:
            raise
        except Exception as error:
            log.exception("loop_failed")
            self._report_failure(record, self.surface.max_attempts, type(error).__name__)
            return await self._end(writer, endings.INTERNAL_ERROR)
        return await self._record(writer, outcome)

    async def _loop(self, writer: Writer) -> SliceOutcome:
        record, arrival = writer.record, self.arrival
        turn = (arrival and await arrival.turn) or await persistently(lambda: self._load_turn(record))
        ends_at = time.monotonic() + self.services.slice_seconds
        window = self.services.coalesce_seconds
        coalescer = Coalescer(writer, window) if window else None
        outcome = await run_slice(
            turn,
            models=self.services.models,
            recorder=coalescer or writer,
            should_yield=lambda: time.monotonic() >= ends_at or self.must_move(),
            report=lambda notice: self._report_notice(record, notice),
            head_start=arrival.head_start if arrival else None,
        )
        if coalescer:
            coalescer.flush()
        return outcome

    async def _load_turn(self, record: RunRecord) -> Turn:
        stored_input = await self.services.store.runs.input(record.ref)
        if stored_input is None:
            raise StateLost
        return await self.surface.turn(record, stored_input)

    async def _record(self, writer: Writer, outcome: SliceOutcome) -> Progress:
        if not isinstance(outcome, Finished):
            released = await writer.release(to_wait=isinstance(outcome, Waiting))
            return Progress("more" if released.token == self.ticket.token else "over", self.stored_frames)
        if outcome.failure and outcome.failure.retryable and self.surface.retries_failures:
            attempt = writer.record.failed_attempts + 1
            self._report_failure(writer.record, attempt, outcome.failure.code)
            if attempt < self.surface.max_attempts:
                await writer.release(failed_attempt=True)
                return Progress("retry", self.stored_frames)
        ended = await self.services.ender.finish(writer, outcome)
        return Progress("over", ended.frame_count)

    async def _end(self, writer: Writer, ending: Ending) -> Progress:
        await writer.commit()
        await persistently(lambda: self.services.ender.end(self.ticket.ref, ending, token=self.ticket.token))
        return Progress("over", self.stored_frames)

    async def _lose(self) -> Progress:
        ref, last_known = self.ticket.ref, self.writer.record if self.writer else None
        if not ref.is_chat:
            return Progress("lost", max(self.stored_frames, self.writer is not None))
        await persistently(lambda: self.services.ender.lose(ref, self.stored_frames, last_known))
        return Progress("over", self.stored_frames)

    def _report_failure(self, record: RunRecord, attempt: int, error_class: str) -> None:
        limit, duration = self.surface.max_attempts, max(0, int(time.time() * 1000) - record.since)
        name = self.surface.step_name
        failed = StepFailed(record.scope, name, attempt, limit - 1, attempt >= limit, duration, error_class)
        self.services.telemetry.emit(failed)

    def _report_notice(self, record: RunRecord, notice: Notice) -> None:
        if isinstance(notice, CallBroke):
            self.services.telemetry.emit(
                StepFailed(
                    record.scope,
                    step_name="model_call",
                    attempt=notice.attempt,
                    max_retries=notice.max_retries,
                    terminal=notice.terminal and not self.surface.retries_failures,
                    duration_ms=notice.duration_ms,
                    error_class=notice.error_class,
                )
            )
        else:
            self.services.telemetry.emit(UiValidationFailed(record.scope, notice.component))


@asynccontextmanager
async def _until_lost(writer: Writer) -> AsyncIterator[None]:
    """Interrupt the body, and so close its model connection, as soon as the fence is gone."""
    inside = True

    def interrupt(_: object) -> None:
        if inside:
            scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            writer.lost.add_done_callback(interrupt)
            yield
    except TimeoutError:
        if scope.expired():
            raise writer.lost.result() from None
        raise
    finally:
        inside = False
