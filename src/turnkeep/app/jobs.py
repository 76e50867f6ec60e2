"""Declaring a job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from turnkeep.agent import Agent
from turnkeep.contracts.errors import TurnkeepError
from turnkeep.contracts.jsonio import Json


@dataclass(frozen=True, slots=True)
class JobCall:
    """One execution of a job, as an app's functions see it."""

    id: str
    execution_id: str
    user_id: str | None
    schedule_id: str | None
    input: Any
    """An instance of the job's input model."""
    resources: Any


class SkipJob(TurnkeepError):
    """Raise this in a gate. The callback says `SKIPPED`."""


class FailJob(TurnkeepError):
    """Raise this in a gate. The callback says `FAILED`, with this `error_class`, and nothing is retried."""

    def __init__(self, error_class: str = "gate_failed") -> None:
        super().__init__(error_class)
        self.error_class = error_class


def input_as_json(call: JobCall) -> str:
    return str(call.input.model_dump_json(by_alias=True))


def whole_input(sent: Json) -> Json:
    return sent


@dataclass(slots=True)
class Job:
    name: str
    agent: Agent
    input: type[BaseModel]
    output: type[BaseModel]
    prompt: Callable[[JobCall], Any] = input_as_json
    """Gives the user message: text, or a list of content blocks."""
    gate: Callable[[JobCall], Any] | None = None
    parse: Callable[[Any], Json] | None = None
    """Turns a sender's own JSON body into the standard one."""
    callback: Callable[[Json, JobCall], Any] | None = None
    """Turns the standard callback body into what the receiver expects."""
    id_field: str = "id"
    input_field: str | None = "input"
    """Where the body holds the input. `None` means that its fields stand beside the ids."""
    context: Callable[[Json], Json] = whole_input
    """Picks from the input what tools get as `ctx.context`."""
