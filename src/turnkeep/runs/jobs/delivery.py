"""Getting a job's stored result to its owner's back end."""

import random
import time
from dataclasses import dataclass
from typing import Any

import httpx2
import structlog

from turnkeep.app import Job
from turnkeep.app.hooks import call_hook
from turnkeep.contracts import endings
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Finished
from turnkeep.contracts.runs import Delivery, RunRecord, RunRef
from turnkeep.contracts.telemetry import CallbackDelivered, CallbackFailed, Fault, Telemetry
from turnkeep.runs.jobs.callbacks import Attempt, Receiver, send_callback
from turnkeep.runs.jobs.execution import Execution
from turnkeep.runs.jobs.queue import SlotQueue
from turnkeep.runs.outbox import RETRY_FOR_MS, working_on
from turnkeep.store.runs import Runs
from turnkeep.store.undelivered import KEEP_SECONDS, Undelivered

log = structlog.get_logger()

LONGEST_BACKOFF_SECONDS = 900
LATE_MS = 10 * 60 * 1000


def backoff_seconds(attempts: int) -> float:
    return min(2.0 ** min(attempts - 1, 20), LONGEST_BACKOFF_SECONDS)


def callback_body(job: Job, record: RunRecord, result: Finished, schedule_id: str | None) -> Json:
    skipped = result.stop_reason == endings.SKIPPED.stop_reason
    completed = result.status == "completed"
    return {
        job.id_field: record.ref.owner,
        "execution_id": record.ref.run_id,
        "schedule_id": schedule_id,
        "user_id": record.user_id,
        "status": "SKIPPED" if skipped else "COMPLETED" if completed else "FAILED",
        "result": result.output,
        "error_class": None if completed else record.error_class or result.status,
        "dispatch_path": record.path,
        "dispatch_source": record.source,
        "workflow_run_id": record.workflow_run_id,
        "model": result.transcript.model,
        "usage": result.transcript.usage.to_json(),
        "duration_ms": record.duration_ms(record.since),
    }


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
        await self.queue.leave(record.ref)
        if swept:
            await self.deliver_if_due(record.ref)

    async def deliver_if_due(self, ref: RunRef) -> RunRecord | None:
        """Make the next attempt, unless another process is making it or it is not yet time."""
        async with working_on(self.runs, ref) as lease:
            if lease is None:
                return await self.runs.get(ref)
            record = await self.send(lease.record) if lease.record.delivery == "pending" else lease.record
            if record.delivery == "pending":
                lease.retry_in = backoff_seconds(record.delivery_attempts) * random.uniform(0.5, 1)
            return record

    async def send(self, record: RunRecord) -> RunRecord:
        """Send an ended job's result now, even if it has been sent before."""
        if self.receiver is None:
            return await self._mark(record, "kept", record.delivery_attempts)
        attempt, attempts = await self._attempt(record, self.receiver), record.delivery_attempts + 1
        if attempt.error_class is None:
            if record.delivery != "delivered":
                self.telemetry.emit(CallbackDelivered(record.scope, attempts))
            if record.delivery_attempts:
                await self.undelivered.remove(record.ref)
            return await self._mark(record, "delivered", attempts)
        if record.delivery == "delivered":
            return record  # a failed repeat takes nothing away

        age_ms = time.time() * 1000 - record.since
        terminal = attempt.permanent or age_ms > RETRY_FOR_MS or record.delivery != "pending"
        failed = CallbackFailed(record.scope, attempt.http_status, terminal, attempt.permanent, attempt.error_class)
        self.telemetry.emit(failed)
        if age_ms > LATE_MS and not terminal:
            self.telemetry.emit(Fault(record.scope, "result_undelivered", attempt.error_class))
        await self.undelivered.add(record.ref)
        return await self._mark(record, "undelivered" if terminal else None, attempts, keep_seconds=KEEP_SECONDS)

    async def _attempt(self, record: RunRecord, receiver: Receiver) -> Attempt:
        result, stored_input = await self.runs.result(record.ref), await self.runs.input(record.ref)
        if result is None or stored_input is None:
            return Attempt("result_expired", permanent=True)
        execution = Execution.from_stored(record, stored_input)
        payload: object = callback_body(self.job, record, result, execution.schedule_id)
        try:
            if self.job.callback:
                payload = await call_hook(self.job.callback, payload, execution.call(self.job, self.resources))
            return await send_callback(self.http, receiver, f"msg_{record.stem}", payload)
        except Exception as error:
            log.exception("callback_not_sent", surface=self.job.name, dispatch_path=record.path)
            return Attempt(type(error).__name__)

    async def _mark(
        self, record: RunRecord, delivery: Delivery | None, attempts: int, *, keep_seconds: int | None = None
    ) -> RunRecord:
        fields: dict[str, str | int] = {"deliveries": attempts} | ({"delivery": delivery} if delivery else {})
        return await self.runs.update(record.ref, ["ended"], fields, keep_seconds=keep_seconds) or record
