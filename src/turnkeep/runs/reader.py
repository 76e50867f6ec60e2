"""Following one run's frames from any point, with no gap and no repeat."""

import asyncio

from turnkeep.contracts import endings, frames
from turnkeep.contracts.errors import Refusal, StoreUnavailable, start_failed
from turnkeep.contracts.outcomes import Transcript
from turnkeep.contracts.runs import Ending, RunRef
from turnkeep.runs.ending import Ender
from turnkeep.store.database import RETRY_SECONDS
from turnkeep.store.fences import RECONNECT_SECONDS
from turnkeep.store.frames import Page
from turnkeep.store.opened import Store

BUFFER_BYTES = 256 * 1024
"""Past this a slow reader stops taking live frames, and later catches up from Redis."""

_STATE_LOST = "state_lost"


def no_such_run() -> Refusal:
    return Refusal("not_found", "There is no such run.")


class Reader:
    """Call `open`, then `read` until `finished`, then `close`."""

    def __init__(self, store: Store, ender: Ender, ref: RunRef, first: int = 0) -> None:
        self.ref = ref
        self.saw_done = False
        """Whether `done` has been read or is in the buffer."""
        self._store = store
        self._ender = ender
        self._next = first
        self._buffer: list[bytes] = []
        self._size = 0
        self._behind = False
        self._closed = False
        self._waiter: asyncio.Future[None] | None = None

    @property
    def finished(self) -> bool:
        return (self.saw_done or self._closed) and not self._buffer

    async def open(self, *, just_claimed: bool = False) -> None:
        """Raises `Refusal` if the stream cannot be given whole from the cursor."""
        self._store.relay.listen(self.ref, self)
        if just_claimed:
            self._behind = True  # the run is accepted, so an outage now is waited out
            return
        await self._check_cursor()

    async def _check_cursor(self) -> None:
        first = self._next
        page = await self._store.frames.page(self.ref, first)
        if first > page.frame_count and self._store.database.steady_for() < RECONNECT_SECONDS:
            await asyncio.sleep(RECONNECT_SECONDS)  # if Redis has just lost the tail, the holder is about to say so
            page = await self._store.frames.page(self.ref, first)
        if page.phase is None:
            raise no_such_run()
        if page.phase == "void":  # the start that this request had joined has just failed
            raise start_failed()
        if page.phase == "ended" and not page.has_frames:
            raise Refusal("frames_expired", "This run's stream has expired or was erased.")
        if first > page.frame_count and page.error_class != _STATE_LOST:
            message = f"The stream has {page.frame_count} frames, so it cannot be resumed at frame {first}."
            raise Refusal("cursor_past_end", message, details={"frame_count": page.frame_count})
        if page.phase == "ended" and first == page.frame_count and page.error_class != _STATE_LOST:
            self.saw_done = True
        else:
            await self._absorb(page, first)

    async def read(self) -> bytes:
        """The next whole frames. Empty when woken with none."""
        if not (self._buffer or self.finished):
            if self._behind:
                await self._catch_up()
            else:
                self._waiter = asyncio.get_running_loop().create_future()
                await self._waiter
        batch = b"".join(self._buffer)
        self._buffer.clear()
        self._size = 0
        return batch

    def close(self) -> None:
        self._closed = True
        self._store.relay.stop_listening(self.ref, self)
        self.wake()

    def push(self, first: int, end: int, batch: bytes) -> None:
        if end <= self._next or self.saw_done:
            return
        if first > self._next or self._size > BUFFER_BYTES:
            self._behind = True
        else:
            self._accept(batch if first == self._next else frames.skip_to(batch, self._next), end)
        self.wake()

    def wake(self, *, recheck: bool = False) -> None:
        self._behind |= recheck
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _accept(self, batch: bytes, end: int) -> None:
        self._buffer.append(batch)
        self._size += len(batch)
        self._next = end
        self.saw_done = frames.ends_stream(batch)

    async def _catch_up(self) -> None:
        self._behind, first = False, self._next
        try:
            await self._absorb(await self._store.frames.page(self.ref, first), first)
        except StoreUnavailable:
            self._behind = True
            await asyncio.sleep(RETRY_SECONDS)

    async def _absorb(self, page: Page, asked_from: int) -> None:
        """Live frames may have moved the cursor on since the page was asked for."""
        missing = page.frame_count < asked_from or (page.frame_count > self._next and not page.batches)
        for batch in page.batches:
            if self._size > BUFFER_BYTES:
                self._behind = True
                return
            first = frames.first_id(batch)
            if first > self._next:
                missing = True
                break
            self.push(first, first + frames.count(batch), batch)
        if self.saw_done:
            return
        if page.phase == "void":
            self._close_with(endings.START_FAILED)
        elif page.phase == "ended" and not page.has_frames:
            self.close()  # expired or erased meanwhile, which a resume is told
        elif page.phase is None or missing or (page.phase == "ended" and not page.batches):
            if self.ref.is_chat:
                await self._ender.lose(self.ref, self._next)
            self._close_with(endings.STATE_LOST)
        elif self._next < page.frame_count:
            self._behind = True

    def _close_with(self, ending: Ending) -> None:
        """End this reader's stream with frames of its own, where Redis has none that could follow its cursor."""
        if not self.saw_done:
            closing = endings.closing_frames(self.ref.run_id, self._next, ending.with_transcript(Transcript()))
            self._accept(b"".join(closing), self._next + len(closing))
