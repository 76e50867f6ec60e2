"""Records as PostHog events. The SDK queues them, and drops what it cannot send."""

from typing import TYPE_CHECKING

from turnkeep.contracts.telemetry import Record
from turnkeep.sinks.properties import properties

if TYPE_CHECKING:
    from posthog import AsyncPosthog


class PosthogSink:
    def __init__(self, client: "AsyncPosthog", *, env: str, deployment: str) -> None:
        self._client = client
        self._common = {"environment": env, "deployment": deployment}

    def __call__(self, record: Record) -> None:
        self._client.capture(
            record.event,
            distinct_id=record.scope.user_id or "turnkeep",
            properties={**properties(record), **self._common},
        )
