"""Taking in a job, from a webhook, the app's back end or a schedule."""

import asyncio
from dataclasses import dataclass

from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.runs import RunRecord
from turnkeep.contracts.tasks import Tasks
from turnkeep.dispatch.admission import Admission
from turnkeep.dispatch.job_lane import JobLane
from turnkeep.runs.jobs.execution import Execution


@dataclass(frozen=True, slots=True)
class Receipt:
    record: RunRecord
    duplicate: bool


@dataclass(frozen=True, slots=True)
class JobIntake:
    admission: Admission
    lane: JobLane
    background: Tasks

    async def submit(self, execution: Execution, *, size: int, traceparent: str | None = None) -> Receipt:
        """Returns only once a workflow has the job or its result is delivered. Otherwise raises `Refusal`."""
        admitted = await self.admission.admit(self.lane, execution.claim(), size=size, traceparent=traceparent)
        record, steps = admitted.record, self.lane.steps
        if admitted.inline_run:
            await asyncio.wait([admitted.inline_run])  # a sender that hangs up cancels nothing
            if admitted.inline_run.cancelled():
                raise Refusal("draining", "This server shut down. Deliver the job again to carry on.", retry_after=15)
            if refusal := admitted.inline_run.result():
                raise refusal
            record = await steps.store.runs.get(record.ref) or record
        elif not admitted.is_new and record.phase == "ended":
            if record.path == "inline":
                record, _ = await steps.deliverer.send(record)
            elif record.delivery != "pending":  # while it is pending, the workflow is sending it
                self.background.spawn(steps.deliverer.send(record))
        _require_safe(record)
        return Receipt(record, duplicate=not admitted.is_new)


def _require_safe(record: RunRecord) -> None:
    if record.path == "workflow" and record.phase != "claimed":
        return
    if record.phase != "ended":
        raise Refusal("job_in_progress", "Another delivery of this job is being handled.", retry_after=15)
    if record.delivery == "pending":
        raise Refusal("callback_failed", "The result is stored, and has not reached the callback yet.", retry_after=15)
    if record.delivery == "undelivered":
        raise Refusal("callback_rejected", "The result is stored, but the callback's receiver refused it.")
