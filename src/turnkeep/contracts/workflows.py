"""What crosses Temporal. Histories hold these for years, so a field is only ever added, and with a default."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from turnkeep.contracts import jsonio
from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.errors import TurnkeepError
from turnkeep.contracts.runs import RunRef, Ticket

MAX_INPUT_DEPTH = 64
MAX_INPUT_BYTES = 800 * 1024

CHAT_WORKFLOW = "turnkeep.chat"
JOB_WORKFLOW = "turnkeep.job"
SMOKE_WORKFLOW = "turnkeep.smoke"
SLOT_SIGNAL = "slot_granted"

SMOKE = "smoke"
"""The surface of the smoke check's runs."""


class GuardFailed(TurnkeepError):
    """An input may not go into a workflow's history."""

    def __init__(self, reason: Literal["input_too_deep", "input_too_large", "input_not_json", "input_invalid"]) -> None:
        super().__init__(reason)
        self.reason = reason


class WorkflowInput(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    version: Literal[1] = 1
    token: str

    @classmethod
    def guarded(cls, **fields: Any) -> Self:
        if jsonio.nests_deeper_than(fields, MAX_INPUT_DEPTH):
            raise GuardFailed("input_too_deep")
        try:
            size = len(jsonio.dumps(fields))
        except (TypeError, ValueError):
            raise GuardFailed("input_not_json") from None
        if size > MAX_INPUT_BYTES:
            raise GuardFailed("input_too_large")
        try:
            return cls(**fields)
        except ValidationError:
            raise GuardFailed("input_invalid") from None


class ChatWorkflowInputV1(WorkflowInput):
    user_id: str
    run_id: str
    context: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """Held to the guard's limits, but read from Redis with the messages, so that erasing leaves no copy."""

    @property
    def ticket(self) -> Ticket:
        return Ticket(RunRef(CHAT, self.user_id, self.run_id), self.token)


class JobWorkflowInputV1(WorkflowInput):
    """The whole job, so that it outlives a Redis that has lost it."""

    job: str
    id: str
    execution_id: str
    user_id: str | None
    schedule_id: str | None
    input: dict[str, Any]
    dispatch_source: str
    delay_seconds: float

    @property
    def ticket(self) -> Ticket:
        return Ticket(RunRef(self.job, self.id, self.execution_id), self.token)


class RadarWorkflowInputV1(JobWorkflowInputV1):
    job: Literal["radar"]


@dataclass(frozen=True, slots=True)
class StepInput:
    surface: str
    owner: str
    run_id: str
    token: str
    frames: int = 0
    """How many frames Redis is known to have acknowledged."""

    @classmethod
    def of(cls, ticket: Ticket, frames: int = 0) -> Self:
        return cls(*ticket.ref, ticket.token, frames)

    @property
    def ticket(self) -> Ticket:
        return Ticket(RunRef(self.surface, self.owner, self.run_id), self.token)


@dataclass(frozen=True, slots=True)
class Progress:
    state: Literal["more", "over", "retry", "lost"]
    """`over`: this ticket has no more to do. `retry` and `lost` are for jobs: an attempt failed; Redis lost the run."""
    frames: int = 0


JobStep = Literal["gate", "analyse", "deliver"]


@dataclass(frozen=True, slots=True)
class JobProgress:
    next: JobStep | None
    frames: int = 0
    delay_seconds: float = 0
    """Cut short when the job is granted a slot."""
    reason: Literal["queued", "failed"] | None = None
    """Why there is a delay."""
