"""The activities on the jobs task queue.

Each is named after the step that it begins with, and goes on to the later ones until there is something to wait for.
A job that meets no queue and no failure therefore costs one activity.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import cast

from temporalio import activity
from temporalio.exceptions import ApplicationError

from turnkeep.activities.heartbeats import frames_at_last_heartbeat, heartbeating
from turnkeep.activities.slices import Slices
from turnkeep.contracts.dispatch import Decision, Source
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.runs import RunRef, Ticket
from turnkeep.contracts.schedules import FiringInputV1
from turnkeep.contracts.workflows import JobProgress, JobWorkflowInputV1, StepInput
from turnkeep.dispatch.jobs import JobIntake
from turnkeep.runs.jobs.execution import Execution
from turnkeep.store.database import persistently

RESULT_IS_STORED = ("callback_failed", "callback_rejected")


class JobActivities:
    def __init__(self, intakes: Mapping[str, JobIntake], slices: Slices) -> None:
        self._intakes = intakes
        self._steps = {name: intake.lane.steps for name, intake in intakes.items()}
        self._slices = slices

    @activity.defn
    async def gate(self, job: JobWorkflowInputV1, frames: int) -> JobProgress:
        execution = Execution(job.ticket.ref, job.user_id, job.schedule_id, job.input)
        decision = Decision("workflow", cast(Source, job.dispatch_source))

        async def attempt() -> JobProgress:
            steps = self._steps[job.job]
            record = await steps.reclaim(execution, job.token, decision, activity.info().workflow_run_id or "", frames)
            return await steps.gate(job.ticket, record, execution)

        if frames_at_last_heartbeat():  # an earlier attempt had got past the gate
            return await self._carry_on(job.ticket, JobProgress("analyse"))
        with heartbeating():
            progress = await persistently(attempt)
        return await self._carry_on(job.ticket, progress)

    @activity.defn
    async def analyse(self, step: StepInput) -> JobProgress:
        return await self._carry_on(step.ticket, JobProgress("analyse", step.frames))

    @activity.defn
    async def deliver(self, step: StepInput) -> JobProgress:
        return await self._carry_on(step.ticket, JobProgress("deliver", step.frames))

    async def _carry_on(self, ticket: Ticket, progress: JobProgress) -> JobProgress:
        seen = max(progress.frames, frames_at_last_heartbeat())
        with heartbeating(lambda: max(seen, self._slices.runner.stored_frames(ticket))):
            steps = self._steps[ticket.ref.surface]
            if progress.next == "analyse" and not progress.reason:
                progress = await persistently(lambda: steps.analyse(ticket, seen, self._slices.advance))
                seen = max(seen, progress.frames)
            if progress.next == "deliver" and not progress.reason:
                progress = await persistently(lambda: steps.deliver(ticket, seen))
        return progress

    @activity.defn
    async def fire(self, firing: FiringInputV1, fired_at: str) -> None:
        """A schedule is a sender like any other, so it delivers again until the job is taken."""
        ref = RunRef(firing.job, firing.id, f"{firing.schedule_id}@{fired_at}")
        execution = Execution(ref, firing.user_id, firing.schedule_id, firing.input)
        with heartbeating():
            try:
                await self._intakes[firing.job].submit(execution, size=len(firing.model_dump_json()))
                return
            except Refusal as refusal:
                code, wait = refusal.code, timedelta(seconds=refusal.retry_after or 1)
        if code not in RESULT_IS_STORED:
            raise ApplicationError("The job was not taken.", type=code, next_retry_delay=wait)
