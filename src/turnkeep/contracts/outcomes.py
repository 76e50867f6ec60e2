"""How a slice of the loop, and a whole run, can end."""

from dataclasses import dataclass, field
from typing import Literal

from turnkeep.contracts.jsonio import Json, Message
from turnkeep.contracts.usage import Usage

FinalStatus = Literal["completed", "failed", "cancelled"]
Status = Literal["running", "waiting", FinalStatus]


@dataclass(frozen=True, slots=True)
class Failure:
    """Clients read all three fields, so none may hold exception text."""

    code: str
    message: str
    retryable: bool = False


@dataclass(frozen=True, slots=True)
class Transcript:
    """What a turn has produced."""

    text: str = ""
    """The `text` frames that stand, joined."""
    messages: list[Message] = field(default_factory=list)
    """Assistant and tool-result messages with their full blocks, valid as history for the next turn."""
    usage: Usage = field(default_factory=Usage)
    model: str | None = None
    binding: str | None = None
    """A digest of the system prompt and tools, which the thinking signatures in `messages` cover."""
    retries: int = 0
    """Model calls that broke and were made again."""


@dataclass(frozen=True, slots=True)
class Finished:
    status: FinalStatus
    transcript: Transcript
    stop_reason: str | None = None
    failure: Failure | None = None
    output: Json | None = None
    """The validated answer, when the turn has an output model."""


@dataclass(frozen=True, slots=True)
class Waiting:
    tool_call_ids: tuple[str, ...]
    """The calls that still have no verdict."""


@dataclass(frozen=True, slots=True)
class Yielded:
    """The slice stopped at a step boundary, and the turn has more to do."""


SliceOutcome = Finished | Waiting | Yielded
