"""One execution of a job, from its jittered sleep until its result is delivered."""

from contextlib import suppress

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from turnkeep.contracts.workflows import JOB_WORKFLOW, SLOT_SIGNAL, JobProgress, JobWorkflowInputV1, StepInput
from turnkeep.workflows.policies import STEP


@workflow.defn(name=JOB_WORKFLOW)
class JobWorkflow:
    def __init__(self) -> None:
        self._has_slot = False

    @workflow.signal(name=SLOT_SIGNAL)
    def slot_granted(self) -> None:
        self._has_slot = True

    @workflow.run
    async def run(self, job: JobWorkflowInputV1) -> None:
        if job.delay_seconds:
            await workflow.sleep(job.delay_seconds)
        progress = JobProgress("gate")
        while progress.next:
            self._has_slot = False
            # Only the gate gets the input, which it needs to claim the job anew.
            arguments = (
                [job, progress.frames] if progress.next == "gate" else [StepInput.of(job.ticket, progress.frames)]
            )
            progress = await workflow.execute_activity(progress.next, args=arguments, result_type=JobProgress, **STEP)
            if progress.reason == "queued":
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._has_slot, timeout=progress.delay_seconds)
            elif progress.delay_seconds:
                await workflow.sleep(progress.delay_seconds)
