"""Getting a job's stored result to its owner's back end."""

import asyncio
import random
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import httpx2
import structlog

from turnkeep.app import Job
from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.contracts.outcomes import Finished
from turnkeep.contracts.runs import Delivery, RunRecord, RunRef
from turnkeep.contracts.telemetry import CallbackDelivered, CallbackFailed, Fault, Telemetry
from turnkeep.contracts.threads import call_app
from turnkeep.runs.jobs.callbacks import Attempt, Receiver, send_callback
from turnkeep.runs.jobs.execution import Execution
from turnkeep.runs.jobs.queue import SlotQueue
from turnkeep.runs.jobs.views import callback_body
from turnkeep.runs.outbox import RETRY_FOR_MS, working_on
from turnkeep.store.database import persistently
from turnkeep.store.runs import Runs
from turnkeep.store.undelivered import KEEP_SECONDS, Undelivered

log = structlog.get_logger()

LONGEST_BACKOFF_SECONDS = 900
LATE_MS = 10 * 60 * 1000
NOTE_SECONDS = 30


def backoff_seconds(attempts: int) -> float:
    return min(2.0 ** min(attempts - 1, 20), LONGEST_BACKOFF_SECONDS)


@dataclass(frozen=True, slots=True)
class Deliverer:
    job: Job
    resources: Any
    receiver: Receiver | None
    http: httpx2.AsyncClient
    runs: Runs
    undelivered: Undelivered
    queue: SlotQueue
    telemetry: Telemetry

    async def follow_up(self, record: RunRecord, result: Finished, *, swept: bool) -> None:
        """The job's own steps deliver it. The sweeper stands in when they are gone, or were beaten to it."""
        await self.queue.leave(record.ticket)
        if swept:
            await self.deliver_if_due(record.ref)

    async def deliver_if_due(self, ref: RunRef) -> RunRecord | None:
        """Make the next attempt, unless another process is making it or it is not yet time."""
        record = None
        try:
            async with working_on(self.runs, ref) as lease:
                if lease is None:
                    return await self.runs.get(ref)
                record = (await self.send(lease.record))[0] if lease.record.delivery == "pending" else lease.record
                if record.delivery == "pending":
                    lease.retry_in = backoff_seconds(record.delivery_attempts) * random.uniform(0.5, 1)
        except StoreUnavailable:
            if record is None or record.delivery != "delivered":
                raise
        return record

    async def send(self, record: RunRecord) -> tuple[RunRecord, Attempt]:
        """Send an ended job's result now, even if it has been sent before."""
        if self.receiver is None:
            if record.delivery == "pending":
                record = await self._mark(record, "kept", record.delivery_attempts)
            return record, Attempt()
        attempt = await self._attempt(record, self.receiver)
        if attempt.error_class is None:
            return await self._note_delivery(record), attempt
        if record.delivery == "delivered":
            return record, attempt  # a failed repeat takes nothing away
        return await self._note_failure(record, attempt, attempt.error_class), attempt

    async def _note_delivery(self, record: RunRecord) -> RunRecord:
        """The caller learns of it whatever has become of Redis, or a workflow would analyse the job again."""
        attempts = record.delivery_attempts + 1
        if record.delivery != "delivered":
            self.telemetry.emit(CallbackDelivered(record.scope, attempts))
        with suppress(TimeoutError, StoreUnavailable):
            await asyncio.wait_for(persistently(lambda: self._mark(record, "delivered", attempts)), NOTE_SECONDS)
            await self.undelivered.remove(record.ref)
        return replace(record, delivery="delivered", delivery_attempts=attempts)

    async def _note_failure(self, record: RunRecord, attempt: Attempt, error_class: str) -> RunRecord:
        attempts = record.delivery_attempts + 1
        age_ms = time.time() * 1000 - record.since
        terminal = attempt.permanent or age_ms > RETRY_FOR_MS or record.delivery != "pending"
        failed = CallbackFailed(record.scope, attempt.http_status, terminal, attempt.permanent, error_class)
        self.telemetry.emit(failed)
        if age_ms > LATE_MS and not terminal:
            self.telemetry.emit(Fault(record.scope, "result_undelivered", error_class))
        await self.undelivered.add(record.ref)
        marked = await self._mark(record, "undelivered" if terminal else None, attempts, keep_seconds=KEEP_SECONDS)
        if marked.delivery == "delivered":  # by another process, meanwhile
            await self.undelivered.remove(record.ref)
        return marked

    async def _attempt(self, record: RunRecord, receiver: Receiver) -> Attempt:
        result, stored_input = await self.runs.result(record.ref), await self.runs.input(record.ref)
        if result is None or stored_input is None:
            return Attempt("result_expired", permanent=True)
        execution = Execution.from_stored(record, stored_input)
        payload: object = callback_body(self.job, record, result, execution.schedule_id)
        try:
            if self.job.callback:
                payload = await call_app(self.job.callback, payload, execution.call(self.job, self.resources))
            return await send_callback(self.http, receiver, f"msg_{record.stem}", payload)
        except Exception as error:
            log.exception("callback_not_sent", surface=self.job.name, dispatch_path=record.path)
            return Attempt(type(error).__name__)

    async def _mark(
        self, record: RunRecord, delivery: Delivery | None, attempts: int, *, keep_seconds: int | None = None
    ) -> RunRecord:
        fields: dict[str, str | int] = {"deliveries": attempts} | ({"delivery": delivery} if delivery else {})
        return await self.runs.update(record.ref, ["ended"], fields, keep_seconds=keep_seconds) or record
