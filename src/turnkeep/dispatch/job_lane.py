"""Launching a job."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass, field

from turnkeep.app.radar import RADAR
from turnkeep.contracts import endings
from turnkeep.contracts.dispatch import Decision
from turnkeep.contracts.errors import Refusal, StoreUnavailable
from turnkeep.contracts.runs import RunRecord, Ticket
from turnkeep.contracts.tasks import Tasks
from turnkeep.contracts.workflows import JOB_WORKFLOW, JobProgress, JobWorkflowInputV1, RadarWorkflowInputV1
from turnkeep.dispatch.door import Door
from turnkeep.dispatch.temporal import Start, StartedWorkflow, Temporal
from turnkeep.runs.jobs.execution import MAX_ATTEMPTS, Execution
from turnkeep.runs.jobs.steps import CHECK_WORKFLOW_MS, JobSteps
from turnkeep.runs.runner import Runner
from turnkeep.store.claims import Claim
from turnkeep.store.writer import LEASE_MS

SLOT_POLL_SECONDS = 0.2
STARTS_AT_ONCE = 12
"""Fewer than chat has, so that a burst leaves Temporal to the people who are waiting."""


@dataclass(frozen=True, slots=True)
class JobLane:
    steps: JobSteps
    runner: Runner
    temporal: Temporal
    work: Tasks
    jitter_seconds: float
    inline_wait_seconds: float
    runs_workflows_here: bool = False
    door: Door = field(default_factory=lambda: Door(STARTS_AT_ONCE))

    @property
    def first_check_ms(self) -> int:
        return CHECK_WORKFLOW_MS + int(self.jitter_seconds * 1000)

    def workflow_start(self, claim: Claim, decision: Decision) -> Start:
        ref = claim.ref
        job = (RadarWorkflowInputV1 if ref.surface == RADAR else JobWorkflowInputV1).guarded(
            token=claim.token,
            job=ref.surface,
            id=ref.owner,
            execution_id=ref.run_id,
            user_id=claim.user_id,
            dispatch_source=decision.source,
            delay_seconds=random.uniform(0, self.jitter_seconds),
            **claim.input,
        )
        return Start(JOB_WORKFLOW, "jobs", claim.ticket, job, delay_ms=int(job.delay_seconds * 1000))

    async def start_workflow(self, record: RunRecord, claim: Claim, start: Start) -> StartedWorkflow:
        return await self.temporal.start(start)

    def start_inline(self, record: RunRecord, claim: Claim) -> asyncio.Task[Refusal | None]:
        """The task gives nothing once the job has ended, or the reason to have it delivered again."""
        return self.work.spawn(self._run_inline(record, Execution.from_stored(record, claim.input)))

    async def _run_inline(self, record: RunRecord, execution: Execution) -> Refusal | None:
        alive = asyncio.create_task(self._show_life(record.ticket))
        try:
            stopped = await self._follow_steps(record, execution)
            if stopped is None:
                return None
            await self._leave_to_sender(record.ticket)
        except StoreUnavailable:
            return Refusal("claim_unavailable", "Redis is unreachable.", retry_after=15)
        finally:
            alive.cancel()
        if stopped.reason == "queued":
            return Refusal("no_slot", "The job is paused, or all its slots are in use.", retry_after=30)
        return Refusal("attempt_failed", "This attempt failed. Deliver the job again to carry on.", retry_after=15)

    async def _follow_steps(self, record: RunRecord, execution: Execution) -> JobProgress | None:
        ticket, loop = record.ticket, asyncio.get_running_loop()
        progress = await self.steps.gate(ticket, record, execution)
        gives_up_at = loop.time() + self.inline_wait_seconds
        while progress.next == "analyse" and progress.reason != "failed":
            if progress.reason == "queued":
                if loop.time() >= gives_up_at or self.runner.draining:
                    break
                await asyncio.sleep(SLOT_POLL_SECONDS)
            progress = await self.steps.analyse(ticket, progress.frames, self.runner.advance)
        if progress.next == "gate" and progress.reason is None:
            await self.steps.ender.end(ticket.ref, endings.STATE_LOST, token=ticket.token)
        if progress.next == "deliver":
            await self.steps.deliver(ticket, progress.frames)
            return None
        return progress

    async def _leave_to_sender(self, ticket: Ticket) -> None:
        record = await self.steps.store.runs.get(ticket.ref)
        if record and record.phase in ("claimed", "started"):
            await self.steps.store.claims.void(ticket, phase=record.phase)
        await self.steps.queue.leave(ticket)

    async def _show_life(self, ticket: Ticket) -> None:
        """In the gate and the queue, no lease tells the sweeper that this gateway lives."""
        while True:
            await asyncio.sleep(LEASE_MS / 2000)
            with suppress(StoreUnavailable):
                await self.steps.store.runs.update(
                    ticket.ref, ["claimed", "started"], {}, token=ticket.token, restart_clock=True, due_ms=LEASE_MS
                )

    async def gateway_died(self, record: RunRecord) -> None:
        """The sender got no 2xx, so it delivers the job again, which carries on from the journal."""
        attempted = record.path == "inline"
        if attempted and record.failed_attempts + 1 >= MAX_ATTEMPTS:
            await self.steps.ender.end(record.ref, endings.ATTEMPTS_EXHAUSTED, token=record.token, if_overdue=True)
        elif not await self.steps.store.claims.void(
            record.ticket, phase=record.phase, failed_attempt=attempted, if_overdue=True
        ):
            await self.steps.queue.leave(record.ticket)
