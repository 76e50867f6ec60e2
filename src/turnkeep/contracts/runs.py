"""A run's identity, and what is stored about it."""

from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple, Self

from turnkeep.contracts.dispatch import CHAT, Path
from turnkeep.contracts.journal import Verdict
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Failure, FinalStatus, Finished, Status, Transcript
from turnkeep.contracts.telemetry import Scope
from turnkeep.contracts.usage import Usage

FORMAT_VERSION = 1
"""Of a run's record, journal, input and result, and of conversations."""

Phase = Literal["claimed", "started", "held", "waiting", "ready", "sealed", "ended", "void"]
"""
claimed  A gateway has the claim and has not confirmed the start.
started  An executor is due to take it.
held     An executor has the fence.
waiting  For approvals. No process owns it.
ready    Its approvals are answered, and it needs a new start.
sealed   It is being ended from outside, and no executor can write.
ended    It has its one final state.
void     The claim was given up, and the same request may take it again.
"""

LIVE: tuple[Phase, ...] = ("claimed", "started", "held", "waiting", "ready")

Delivery = Literal["pending", "delivered", "undelivered", "kept"]
"""Of a job's result. `undelivered` was given up on; `kept` has no callback URL to go to."""


class RunRef(NamedTuple):
    """The natural id: a user and `run_id` for chat, a job's id and `execution_id` for a job."""

    surface: str
    owner: str
    run_id: str

    @property
    def is_chat(self) -> bool:
        return self.surface == CHAT

    def scope(self, user_id: str | None = None, **known: str | None) -> Scope:
        ids = (
            {"user_id": self.owner or None, "run_id": self.run_id}
            if self.is_chat
            else {"user_id": user_id, "job_id": self.owner, "execution_id": self.run_id}
        )
        return Scope(self.surface, **ids, **known)  # type: ignore[arg-type]


class Ticket(NamedTuple):
    """The right to take a run. It is worthless once the claim has another token."""

    ref: RunRef
    token: str


@dataclass(frozen=True, slots=True)
class Ending:
    """How a run is ended from outside."""

    status: FinalStatus
    stop_reason: str | None = None
    failure: Failure | None = None

    @classmethod
    def failed(cls, code: str, message: str, *, retryable: bool = False) -> Self:
        return cls("failed", failure=Failure(code, message, retryable))

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        return cls(stored["status"], stored["stop_reason"], stored["failure"] and Failure(**stored["failure"]))

    def with_transcript(self, transcript: Transcript) -> Finished:
        return Finished(self.status, transcript, self.stop_reason, self.failure)

    def to_json(self) -> Json:
        return asdict(self)


@dataclass(slots=True)
class RunRecord:
    """Times are Redis's, in milliseconds since the epoch."""

    ref: RunRef
    phase: Phase
    token: str
    stem: str
    """Random and fixed at the claim. Message ids and a callback's `webhook-id` are made from it."""
    fingerprint: str
    user_id: str | None
    path: Path
    source: str
    created_at: int
    since: int
    """When the phase, or the holder's lease, last changed."""
    final_status: FinalStatus | None = None
    error_class: str | None = None
    ended_at: int | None = None
    waited_ms: int = 0
    """For approvals, or in a job's jittered sleep."""
    conversation_id: str | None = None
    head: str | None = None
    """The conversation's message that this turn answers."""
    frame_count: int = 0
    entry_count: int = 0
    slices: int = 0
    failed_attempts: int = 0
    overdue: int = 0
    """Sweeps in a row that found no sign of life."""
    workflow_run_id: str | None = None
    traceparent: str | None = None
    first_token_ms: int | None = None
    bytes_written: int = 0
    approvals: dict[str, Verdict | Literal["pending"]] = field(default_factory=dict)
    ending: Ending | None = None
    erased: bool = False
    gated: bool = False
    delivery: Delivery = "pending"
    delivery_attempts: int = 0

    @property
    def ticket(self) -> Ticket:
        return Ticket(self.ref, self.token)

    @property
    def status(self) -> Status:
        return self.final_status or ("waiting" if self.phase == "waiting" else "running")

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {call: state for call, state in self.approvals.items() if state != "pending"}

    def duration_ms(self, now: int) -> int:
        return max(0, (self.ended_at or now) - self.created_at - self.waited_ms)

    @property
    def scope(self) -> Scope:
        return self.ref.scope(
            self.user_id,
            conversation_id=self.conversation_id,
            dispatch_path=self.path,
            dispatch_source=self.source,
            workflow_run_id=self.workflow_run_id,
        )


def result_from_json(stored: Json) -> Finished:
    transcript = Transcript(**stored["transcript"] | {"usage": Usage.from_json(stored["transcript"]["usage"])})
    ending = Ending.from_json(stored)
    return Finished(ending.status, transcript, ending.stop_reason, ending.failure, stored["output"])


def result_to_json(result: Finished) -> Json:
    transcript = {name: getattr(result.transcript, name) for name in Transcript.__match_args__}
    return Ending(result.status, result.stop_reason, result.failure).to_json() | {
        "transcript": transcript | {"usage": result.transcript.usage.to_json()},
        "output": result.output,
    }
