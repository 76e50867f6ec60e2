"""The ways in which Turnkeep itself ends a run. `retryable` means that a new run may well succeed."""

from turnkeep.contracts import frames
from turnkeep.contracts.outcomes import Finished
from turnkeep.contracts.runs import Ending

CANCELLED = Ending("cancelled", "cancelled")
SUPERSEDED = Ending("cancelled", "superseded")
SKIPPED = Ending("completed", "skipped")

START_FAILED = Ending.failed("start_failed", "The run could not be started.", retryable=True)
NO_WORKER = Ending.failed("no_worker", "No worker took the run in time.", retryable=True)
GATEWAY_LOST = Ending.failed("gateway_lost", "The server that ran this turn stopped.", retryable=True)
WORKFLOW_LOST = Ending.failed("workflow_lost", "The run's workflow was terminated or timed out.", retryable=True)
ATTEMPTS_EXHAUSTED = Ending.failed("attempts_exhausted", "The run was interrupted too many times.", retryable=True)
STATE_LOST = Ending.failed("state_lost", "Part of the run's stored state was lost, so it cannot safely carry on.")
INTERNAL_ERROR = Ending.failed("internal_error", "The run failed on an unexpected error.")
UNKNOWN_AGENT = Ending.failed("unknown_agent", "The worker does not have this run's agent.", retryable=True)
MISSING_USER = Ending.failed("missing_user", "The job names no user.")
ABANDONED = Ending.failed("abandoned", "The job failed an attempt, and its sender did not deliver it again.")


def closing_frames(run_id: str, first_id: int, result: Finished) -> list[bytes]:
    """`error`, if there is one, and then `done`. Even a run that never ran begins with `start`."""
    closing = [] if first_id else [frames.encode(0, "start", frames.Start(version=frames.VERSION, run_id=run_id))]
    if failure := result.failure:
        error = frames.Error(code=failure.code, message=failure.message, retryable=failure.retryable)
        closing.append(frames.encode(first_id + len(closing), "error", error))
    done = frames.Done(status=result.status, stop_reason=result.stop_reason, usage=result.transcript.usage.to_json())
    return [*closing, frames.encode(first_id + len(closing), "done", done)]
