"""One firing of a schedule, until its execution has been admitted."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from turnkeep.contracts.schedules import FIRING_WORKFLOW, FiringInputV1
from turnkeep.workflows.policies import STEP

TIME_LENGTH = len("2030-01-15T09:00:00Z")


@workflow.defn(name=FIRING_WORKFLOW)
class FiringWorkflow:
    @workflow.run
    async def run(self, firing: FiringInputV1) -> None:
        # Temporal ends the workflow's id with the time for which the firing was scheduled.
        fired_at = workflow.info().workflow_id[-TIME_LENGTH:]
        await workflow.execute_activity("fire", args=[firing, fired_at], **STEP)
