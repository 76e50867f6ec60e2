"""The records that need action, as Sentry events."""

from typing import TYPE_CHECKING

from turnkeep.contracts.telemetry import CallbackFailed, Fault, Record, StepFailed

if TYPE_CHECKING:
    from sentry_sdk import Client

_TAGS = ("surface", "dispatch_path", "dispatch_source", "run_id", "job_id", "execution_id", "workflow_run_id")


class SentrySink:
    def __init__(self, client: "Client", *, env: str) -> None:
        self._client = client
        self._env = env

    def __call__(self, record: Record) -> None:
        match record:
            case StepFailed(terminal=True):
                stage, title = record.step_name, f"Step {record.step_name} ran out of attempts"
            case CallbackFailed(permanent=True):
                stage, title = "callback", f"The callback was refused with {record.http_status}"
            case CallbackFailed(terminal=True):
                stage, title = "callback", "The callback ran out of attempts"
            case Fault(kind="start_failed"):
                stage, title = "start", "A workflow could not be started"
            case Fault(kind="claim_cleanup_failed"):
                stage, title = "claim_cleanup", "A claim could not be released"
            case _:
                return
        surface = record.scope.surface
        tags = {name: getattr(record.scope, name) for name in _TAGS}
        tags.update(stage=stage, error_class=record.error_class, environment=self._env)
        self._client.capture_event(
            {
                "level": "error",
                "message": f"{title} ({surface})",
                "tags": {name: value for name, value in tags.items() if value is not None},
                "fingerprint": [surface, stage, record.error_class or ""],
            }
        )
