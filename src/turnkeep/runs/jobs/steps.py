"""Gate, analyse and deliver. Each says what comes next, and both paths follow that."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import structlog

from turnkeep.app import FailJob, Job, SkipJob
from turnkeep.contracts import endings
from turnkeep.contracts.dispatch import Decision
from turnkeep.contracts.runs import LIVE, Ending, RunRecord, Ticket
from turnkeep.contracts.telemetry import StepFailed, Telemetry
from turnkeep.contracts.threads import call_app
from turnkeep.contracts.workflows import JobProgress, Progress
from turnkeep.runs.ending import Ender
from turnkeep.runs.jobs.delivery import Deliverer, backoff_seconds
from turnkeep.runs.jobs.execution import MAX_ATTEMPTS, Execution
from turnkeep.runs.jobs.queue import SlotQueue
from turnkeep.store.claims import Claimed
from turnkeep.store.opened import Store

log = structlog.get_logger()

GATE_SECONDS = 60
GATES_AT_ONCE = 16
"""In one process. A gate often asks the app's database, which a burst must not flood."""
QUEUE_PATIENCE_SECONDS = 15
LONGEST_PATIENCE_SECONDS = 1800
RETRY_SECONDS = 2
CHECK_WORKFLOW_MS = 30_000
"""How soon the sweeper first asks Temporal about a job that nobody holds."""


@dataclass(frozen=True, slots=True)
class JobSteps:
    job: Job
    resources: Any
    store: Store
    ender: Ender
    queue: SlotQueue
    deliverer: Deliverer
    telemetry: Telemetry
    _gates: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(GATES_AT_ONCE))

    async def reclaim(
        self, execution: Execution, token: str, decision: Decision, workflow_run_id: str, frames_seen: int
    ) -> RunRecord:
        """A workflow's job was accepted, so where its claim has vanished or was given up, it takes a new one."""
        claimed = await self.store.claims.claim(execution.claim(token), decision)
        assert isinstance(claimed, Claimed)
        record = claimed.record
        if record.token != token:
            return record
        if record.phase == "claimed":
            record = await self.store.runs.confirm_start(record, workflow_run_id, due_ms=CHECK_WORKFLOW_MS) or record
        # With part of the journal gone, nobody knows which tools have run.
        if frames_seen and not all(tool.repeatable for tool in self.job.agent.tools):
            return await self.ender.end(record.ref, endings.STATE_LOST, token=token) or record
        return record

    async def gate(self, ticket: Ticket, record: RunRecord, execution: Execution) -> JobProgress:
        if record.token != ticket.token:
            return _stand_down(record)
        if record.phase not in LIVE:
            return JobProgress("deliver")
        if not record.gated:
            verdict = await self._ask_the_app(record, execution)
            if isinstance(verdict, JobProgress):
                return verdict
            if verdict:
                await self.ender.end(record.ref, verdict, token=ticket.token)
                return JobProgress("deliver")
            if self.job.gate:
                await self.store.runs.update(record.ref, LIVE, {"gated": 1}, token=ticket.token)
        return await self._wait_for_slot(record) or JobProgress("analyse")

    async def _ask_the_app(self, record: RunRecord, execution: Execution) -> Ending | JobProgress | None:
        if not record.user_id:
            return endings.MISSING_USER
        if self.job.gate is None:
            return None
        began = asyncio.get_running_loop().time()
        try:
            async with self._gates, asyncio.timeout(GATE_SECONDS):
                await call_app(self.job.gate, execution.call(self.job, self.resources))
        except SkipJob:
            return endings.SKIPPED
        except FailJob as failure:
            return Ending.failed(failure.error_class, "The app's gate failed the job.")
        except Exception as error:
            log.exception("gate_failed", surface=self.job.name, dispatch_path=record.path)
            attempt, duration_ms = record.failed_attempts + 1, int((asyncio.get_running_loop().time() - began) * 1000)
            terminal = attempt >= MAX_ATTEMPTS
            self.telemetry.emit(
                StepFailed(record.scope, "gate", attempt, MAX_ATTEMPTS - 1, terminal, duration_ms, type(error).__name__)
            )
            if terminal:
                return Ending.failed("gate_error", "The app's gate raised an error.")
            await self.store.runs.update(record.ref, LIVE, {"attempts": attempt}, token=record.token)
            return JobProgress("gate", delay_seconds=RETRY_SECONDS, reason="failed")
        return None

    async def _wait_for_slot(self, record: RunRecord, frames: int = 0) -> JobProgress | None:
        state = await self.queue.ask(record)
        if state.holding:
            return None
        # Only a backstop, for a queue that Redis has lost. It grows with the queue and with the wait, so that a burst
        # costs no more per job and a long pause does not fill the workflow's history.
        waited = max(0, time.time() - record.since / 1000)
        patience = min(QUEUE_PATIENCE_SECONDS + state.queued / 2 + waited, LONGEST_PATIENCE_SECONDS)
        if record.path == "workflow":
            # Or the sweeper would ask Temporal about every job of a burst, again and again.
            due_ms = int(patience * 1000) + CHECK_WORKFLOW_MS
            await self.store.runs.update(record.ref, ["started"], {}, token=record.token, due_ms=due_ms)
        return JobProgress("analyse", frames, delay_seconds=patience, reason="queued")

    async def analyse(
        self, ticket: Ticket, frames: int, advance: Callable[[Ticket, int], Awaitable[Progress]]
    ) -> JobProgress:
        """`advance` runs one slice."""
        record = await self.store.runs.get(ticket.ref)
        if record is None or record.token != ticket.token:
            return JobProgress("gate", frames)
        if record.phase not in LIVE:
            return JobProgress("deliver", frames)
        if queued := await self._wait_for_slot(record, frames):
            return queued
        progress = await advance(ticket, frames)
        match progress.state:
            case "more":
                return JobProgress("analyse", progress.frames)
            case "retry":
                return JobProgress("analyse", progress.frames, RETRY_SECONDS, "failed")
            case "lost":
                return JobProgress("gate", progress.frames)
        return JobProgress("deliver", progress.frames)

    async def deliver(self, ticket: Ticket, frames: int) -> JobProgress:
        record = await self.deliverer.deliver_if_due(ticket.ref)
        if record is None or record.phase not in ("sealed", "ended"):
            return JobProgress("gate", frames)  # Redis has lost the result
        if record.phase == "ended" and record.delivery != "pending":
            return JobProgress(None)
        return JobProgress("deliver", frames, backoff_seconds(record.delivery_attempts), "failed")


def _stand_down(rival: RunRecord) -> JobProgress:
    """Another claim has the job. This one may have been answered with a 202, so it stays until the other is safe."""
    if rival.phase == "ended" or (rival.path == "workflow" and rival.phase != "claimed"):
        return JobProgress(None)
    waited = max(0, time.time() - rival.created_at / 1000)
    return JobProgress("gate", delay_seconds=min(RETRY_SECONDS + waited, LONGEST_PATIENCE_SECONDS), reason="failed")
