"""What the runner needs to know about chat, or about a job."""

from typing import Protocol

from turnkeep.agent import Turn
from turnkeep.contracts.errors import TurnkeepError
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.runs import Ending, RunRecord


class CannotRun(TurnkeepError):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Surface(Protocol):
    step_name: str
    """What telemetry calls its slices."""
    max_attempts: int
    retries_failures: bool
    """Whether passing provider trouble uses up an attempt, rather than ending the run."""

    async def turn(self, record: RunRecord, stored_input: Json) -> Turn:
        """Raises `CannotRun` to end the run."""
