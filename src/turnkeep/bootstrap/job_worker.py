"""What runs on the jobs task queue."""

from typing import Any

from turnkeep.activities.jobs import JobActivities
from turnkeep.activities.slices import Slices
from turnkeep.bootstrap.engine import Engine
from turnkeep.workflows.job import JobWorkflow

WORKFLOW_TASKS = 4
"""Few at once, so that a burst of jobs leaves the event loop to chat."""


def job_worker_options(engine: Engine, slices: Slices) -> dict[str, Any]:
    jobs = JobActivities({name: intake.lane.steps for name, intake in engine.jobs.items()}, slices)
    return {
        "workflows": [JobWorkflow],
        "activities": [jobs.gate, jobs.analyse, jobs.deliver],
        "max_concurrent_workflow_tasks": WORKFLOW_TASKS,
    }
