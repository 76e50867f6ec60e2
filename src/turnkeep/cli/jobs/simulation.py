"""Running a job's analysis in this process, with its journal in memory."""

from contextlib import AsyncExitStack

from turnkeep.agent import open_agents, run_slice
from turnkeep.app import App, Job
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Finished
from turnkeep.providers import open_models
from turnkeep.runs.jobs.execution import Execution
from turnkeep.testing.turns import MemoryRecorder


async def simulate(app: App, job: Job, execution: Execution) -> Json:
    async with AsyncExitStack() as stack:
        resources = await stack.enter_async_context(app.lifespan(app)) if app.lifespan else None
        await stack.enter_async_context(open_agents([job.agent]))
        models = await stack.enter_async_context(open_models())
        turn = await execution.turn(job, resources)
        end = await run_slice(turn, models=models, recorder=MemoryRecorder(), should_yield=bool, report=lambda _: None)
    assert isinstance(end, Finished), "nothing asks it to yield, and a job's tools need no approval"
    return {
        "status": "FAILED" if end.failure else "COMPLETED",
        "result": end.output,
        "error_class": end.failure and end.failure.code,
        "model": end.transcript.model,
        "usage": end.transcript.usage.to_json(),
        job.id_field: execution.ref.owner,
        "user_id": execution.user_id,
        "input": execution.input,
    }


def differences(saved: object, new: object, ignored: list[str], path: str = "") -> list[Json]:
    if path in ignored or saved == new:
        return []
    if not (isinstance(saved, dict) and isinstance(new, dict)):
        return [{"field": path or "result", "saved": saved, "new": new}]
    return [
        difference
        for name in saved | new
        for difference in differences(saved.get(name), new.get(name), ignored, f"{path}.{name}" if path else name)
    ]
