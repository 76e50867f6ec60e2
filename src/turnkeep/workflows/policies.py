"""Time-outs and retries of activities."""

from datetime import timedelta
from typing import Any

from temporalio.common import RetryPolicy

# A frozen worker's open polls swallow retries, so Temporal's count means nothing. Redis counts the real attempts.
UNTIL_THE_DEADLINE = RetryPolicy(
    initial_interval=timedelta(milliseconds=100),
    backoff_coefficient=1.5,
    maximum_interval=timedelta(seconds=10),
    maximum_attempts=0,
)

STEP: dict[str, Any] = {
    "heartbeat_timeout": timedelta(seconds=5),
    "start_to_close_timeout": timedelta(hours=3),
    "schedule_to_close_timeout": timedelta(hours=24),
    "retry_policy": UNTIL_THE_DEADLINE,
}
