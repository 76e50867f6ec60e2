"""What the loop is given, and what it reports on the side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from turnkeep.agent.definition import Agent
from turnkeep.contracts.journal import Verdict
from turnkeep.contracts.jsonio import Json, Message


@dataclass(frozen=True)
class Turn:
    agent: Agent
    messages: list[Message]
    user_id: str
    run_id: str
    context: Json
    resources: Any = None
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    """Answers to approvals, by tool call id."""
    output: type[BaseModel] | None = None
    """The model that the final answer must fit."""
    bindings: Sequence[tuple[int, str | None]] = ()
    """For each earlier assistant message, its index and the `Transcript.binding` of the turn that made it."""
    max_retries: int = 2
    """Of a broken model call, unless the agent has its own."""


@dataclass
class CallBroke:
    attempt: int
    max_retries: int
    terminal: bool
    duration_ms: int
    error_class: str


@dataclass
class UiRejected:
    component: str


Notice = CallBroke | UiRejected
Report = Callable[[Notice], None]
