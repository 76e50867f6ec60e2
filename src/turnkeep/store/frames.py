"""Reading a run's stored frames."""

from dataclasses import dataclass

from turnkeep.contracts import frames
from turnkeep.contracts.runs import RunRef
from turnkeep.store import scripts
from turnkeep.store.database import Database

PAGE_BATCHES = 500
PAGE_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class Page:
    phase: str | None
    """`None` when there is no such run."""
    frame_count: int
    error_class: str | None
    has_frames: bool
    batches: list[bytes]
    """The first may begin before the frame that was asked for."""


class Frames:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def page(self, ref: RunRef, first: int) -> Page:
        keys = self._database.keys.run(ref)[:2]
        reply = await self._database.pipe.run(scripts.READ_FRAMES, keys, first + 1, PAGE_BATCHES, PAGE_BYTES)
        (phase, count, error), batches, has_frames = reply
        return Page(phase and phase.decode(), int(count or 0), error and error.decode(), bool(has_frames), batches)

    async def all(self, ref: RunRef) -> list[frames.Frame]:
        found: list[frames.Frame] = []
        while True:
            page = await self.page(ref, found[-1].id + 1 if found else 0)
            found += frames.decode(b"".join(page.batches))
            if not page.batches or found[-1].id + 1 >= page.frame_count:
                return found
