"""What runs on the jobs task queue."""

from typing import Any

from turnkeep.activities.jobs import JobActivities
from turnkeep.activities.slices import Slices
from turnkeep.bootstrap.engine import Engine
from turnkeep.workflows.firing import FiringWorkflow
from turnkeep.workflows.job import JobWorkflow

WORKFLOW_TASKS = 4
"""Few at once, so that a burst of jobs leaves the event loop to chat."""


def job_worker_options(engine: Engine, slices: Slices) -> dict[str, Any]:
    jobs = JobActivities(engine.jobs, slices)
    return {
        "workflows": [JobWorkflow, FiringWorkflow],
        "activities": [jobs.gate, jobs.analyse, jobs.deliver, jobs.fire],
        "max_concurrent_workflow_tasks": WORKFLOW_TASKS,
    }
