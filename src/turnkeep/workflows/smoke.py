"""Shows that a workflow can start, reach a worker and write frames, without calling a model."""

from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from turnkeep.contracts.workflows import SMOKE_WORKFLOW, StepInput
from turnkeep.workflows.policies import UNTIL_THE_DEADLINE


@workflow.defn(name=SMOKE_WORKFLOW)
class SmokeWorkflow:
    @workflow.run
    async def run(self, step: StepInput) -> None:
        await workflow.execute_activity(
            "smoke",
            step,
            start_to_close_timeout=timedelta(seconds=5),
            schedule_to_close_timeout=timedelta(seconds=30),
            retry_policy=UNTIL_THE_DEADLINE,
        )
