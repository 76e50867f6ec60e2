"""What the loop needs from whoever keeps its frames and journal."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from turnkeep.contracts.frames import EventName

Entry = dict[str, Any]
"""One journal entry: plain JSON with a `kind`. Only the loop reads inside it."""

Verdict = Literal["approved", "denied", "expired"]


class Recorder(Protocol):
    """One ordered queue of frames and journal entries.

    Whatever is queued with no `await` in between is stored together or not at all. Queueing never waits.
    """

    @property
    def entries(self) -> Sequence[Entry]:
        """The journal so far: what earlier slices stored, then what this one queued."""

    @property
    def frame_count(self) -> int:
        """The id that the next frame gets."""

    def emit(self, event: EventName, data: Mapping[str, Any]) -> int:
        """Queue a frame and return its id."""

    def note(self, entry: Entry) -> None:
        """Queue a journal entry."""

    async def commit(self) -> None:
        """Wait until all that is queued is stored. Raises `FenceLost` if this process no longer owns the run."""
