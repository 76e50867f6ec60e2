"""What `before_turn` and `after_turn` get and give."""

from dataclasses import dataclass
from typing import Any

from turnkeep.agent import Agent
from turnkeep.contracts.dispatch import Path
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json, Message
from turnkeep.contracts.outcomes import Failure, FinalStatus
from turnkeep.contracts.usage import Usage


@dataclass(frozen=True, slots=True)
class TurnRequest:
    user_id: str | None
    run_id: str
    conversation_id: str | None
    claims: Json
    """Of the user's verified token. Empty for the internal token."""
    context: Json
    """As the client sent it, so not to be trusted."""
    messages: list[Message]
    resources: Any


@dataclass(frozen=True, slots=True)
class TurnPlan:
    agent: Agent | str | None = None
    """One of the app's `agents`, or its name. By default, the chat agent."""
    context: Json | None = None
    """Frozen with the run and given to its tools. By default, the request's."""


class Reject(Refusal):
    """Raise this in `before_turn` to turn the request down. The client reads the message."""

    def __init__(
        self, message: str, *, code: str = "turn_rejected", status: int = 403, retry_after: float | None = None
    ) -> None:
        super().__init__(code, message, retry_after=retry_after)
        self.status = status


@dataclass(frozen=True, slots=True)
class TurnRecord:
    """A finished turn. It may arrive more than once, so store it by `user_id` and `run_id`."""

    user_id: str | None
    run_id: str
    conversation_id: str | None
    agent: str | None
    context: Json
    dispatch_path: Path
    dispatch_source: str
    status: FinalStatus
    stop_reason: str | None
    error: Failure | None
    model: str | None
    usage: Usage
    duration_ms: int
    prompt: Message | None
    """The user's message. Like the context, text and messages, it is empty once its conversation is erased."""
    text: str
    messages: list[Message]
    resources: Any
