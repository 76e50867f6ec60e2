"""What a Temporal Schedule holds, and starts at each firing."""

from typing import Any

from turnkeep.contracts.workflows import WorkflowInput

FIRING_WORKFLOW = "turnkeep.job_firing"


class FiringInputV1(WorkflowInput):
    token: str = ""
    """A firing has no claim. Its execution makes one, in `admit()`."""
    job: str
    schedule_id: str
    id: str
    user_id: str
    input: dict[str, Any]
