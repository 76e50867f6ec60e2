"""A chat turn, from its start or an answered approval until it ends or waits again."""

from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from turnkeep.contracts.workflows import CHAT_WORKFLOW, ChatWorkflowInputV1, Progress, StepInput
from turnkeep.workflows.policies import STEP, UNTIL_THE_DEADLINE


@workflow.defn(name=CHAT_WORKFLOW)
class ChatWorkflow:
    @workflow.run
    async def run(self, turn: ChatWorkflowInputV1) -> None:
        # The first slice begins on the worker that has this task, which halves the server's work for most turns.
        # The SDK keeps renewing the task meanwhile, so a dead worker is noticed at the task's time-out.
        progress: Progress = await workflow.execute_local_activity(
            "begin",
            StepInput.of(turn.ticket),
            result_type=Progress,
            start_to_close_timeout=timedelta(minutes=1),
            schedule_to_close_timeout=timedelta(hours=24),
            retry_policy=UNTIL_THE_DEADLINE,
        )
        while progress.state != "over":
            step = StepInput.of(turn.ticket, progress.frames)
            progress = await workflow.execute_activity("advance", step, result_type=Progress, **STEP)
