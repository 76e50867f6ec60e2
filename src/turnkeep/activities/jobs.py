"""The activities on the jobs task queue."""

from collections.abc import Mapping
from typing import cast

from temporalio import activity

from turnkeep.activities.heartbeats import frames_at_last_heartbeat, heartbeating
from turnkeep.activities.slices import Slices
from turnkeep.contracts.dispatch import Decision, Source
from turnkeep.contracts.workflows import JobProgress, JobWorkflowInputV1, StepInput
from turnkeep.runs.jobs.execution import Execution
from turnkeep.runs.jobs.steps import JobSteps
from turnkeep.store.database import persistently


class JobActivities:
    def __init__(self, steps: Mapping[str, JobSteps], slices: Slices) -> None:
        self._steps = steps
        self._slices = slices

    @activity.defn
    async def gate(self, job: JobWorkflowInputV1, frames: int) -> JobProgress:
        execution = Execution(job.ticket.ref, job.user_id, job.schedule_id, job.input)
        decision = Decision("workflow", cast(Source, job.dispatch_source))

        async def attempt() -> JobProgress:
            steps = self._steps[job.job]
            record = await steps.reclaim(execution, job.token, decision, activity.info().workflow_run_id or "", frames)
            return await steps.gate(job.ticket, record, execution)

        with heartbeating():
            return await persistently(attempt)

    @activity.defn
    async def analyse(self, step: StepInput) -> JobProgress:
        ticket, seen = step.ticket, max(step.frames, frames_at_last_heartbeat())
        with heartbeating(lambda: max(seen, self._slices.runner.stored_frames(ticket))):
            steps = self._steps[step.surface]
            return await persistently(lambda: steps.analyse(ticket, seen, self._slices.advance))

    @activity.defn
    async def deliver(self, step: StepInput) -> JobProgress:
        with heartbeating():
            return await persistently(lambda: self._steps[step.surface].deliver(step.ticket, step.frames))
