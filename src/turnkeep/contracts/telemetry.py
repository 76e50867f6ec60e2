"""One immutable record for each event. No record holds message text."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

from turnkeep.contracts.dispatch import Path
from turnkeep.contracts.outcomes import FinalStatus
from turnkeep.contracts.usage import Usage


@dataclass(frozen=True, slots=True)
class Scope:
    """Whose work a record is about."""

    surface: str
    user_id: str | None = None
    run_id: str | None = None
    conversation_id: str | None = None
    job_id: str | None = None
    execution_id: str | None = None
    dispatch_path: Path | Literal["failed", "redelivery"] | None = None
    """`failed` is a chat 503 and `redelivery` a job 503."""
    dispatch_source: str | None = None
    workflow_run_id: str | None = None


@dataclass(frozen=True, slots=True)
class Record:
    event: ClassVar[str]
    scope: Scope


@dataclass(frozen=True, slots=True)
class Dispatched(Record):
    """Every decision, including those of repeated and refused requests."""

    event = "workflow_dispatch"
    chosen_path: Path
    outcome: Literal["started", "duplicate", "refused", "start_failed", "claim_unavailable"]
    """Only `started` makes a run, which later has one `Completed`."""
    fallback_outcome: Literal["request_failed"] | None = None


@dataclass(frozen=True, slots=True)
class FellBack(Record):
    event = "workflow_fallback"
    fallback_reason: str


@dataclass(frozen=True, slots=True)
class Started(Record):
    """A worker took a workflow's run for the first time."""

    event = "workflow_started"
    queue_latency_ms: int


@dataclass(frozen=True, slots=True)
class StepFailed(Record):
    event = "workflow_step_failed"
    step_name: str
    attempt: int
    max_retries: int
    terminal: bool
    duration_ms: int
    error_class: str


@dataclass(frozen=True, slots=True)
class CallbackFailed(Record):
    event = "workflow_callback_failed"
    http_status: int | None
    terminal: bool
    permanent: bool
    """The receiver answered with a status that is not retried."""
    error_class: str


@dataclass(frozen=True, slots=True)
class CallbackDelivered(Record):
    event = "workflow_callback_delivered"
    attempts: int


@dataclass(frozen=True, slots=True)
class Completed(Record):
    """Once a run, on both paths."""

    event = "workflow_completed"
    status: FinalStatus
    duration_ms: int
    """Without the time spent waiting for approvals, or in a job's jittered sleep."""
    model: str | None
    usage: Usage
    error_class: str | None = None
    stop_reason: str | None = None
    first_token_ms: int | None = None
    retries: int = 0
    """Crashed attempts and broken model calls."""
    temporal_actions: int = 0
    bytes_written: int = 0
    result_shape: tuple[tuple[str, bool], ...] = ()
    """The true-or-false fields of a job's result."""


@dataclass(frozen=True, slots=True)
class StreamResumed(Record):
    """A reader came back to a run with a cursor."""

    event = "stream_resumed"


@dataclass(frozen=True, slots=True)
class StreamDropped(Record):
    """A reader left before `done`."""

    event = "stream_dropped"


@dataclass(frozen=True, slots=True)
class UiValidationFailed(Record):
    event = "generative_ui_schema_validation_failed"
    component: str


FaultKind = Literal[
    "start_failed",
    "claim_cleanup_failed",
    "override_invalid",
    "override_unreadable",
    "redis_nearly_full",
    "run_overdue",
    "result_undelivered",
    "hook_failed",
]


@dataclass(frozen=True, slots=True)
class Fault(Record):
    """Something that an operator may have to act on."""

    event = "fault"
    kind: FaultKind
    error_class: str | None = None


class Telemetry(Protocol):
    def emit(self, record: Record) -> None:
        """Take a record without waiting and without raising."""
