"""The holder's side of a run: one ordered queue of frames and journal entries, written under the fence."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from turnkeep.contracts import frames, jsonio
from turnkeep.contracts.endings import closing_frames
from turnkeep.contracts.errors import FenceLost, StateLost, StoreUnavailable
from turnkeep.contracts.journal import Entry
from turnkeep.contracts.outcomes import Finished
from turnkeep.contracts.runs import RunRecord, result_to_json
from turnkeep.store import scripts
from turnkeep.store.database import RETRY_SECONDS, Database, persistently
from turnkeep.store.keys import member
from turnkeep.store.messages import answer_prefix, encode_message
from turnkeep.store.pipe import pack_script
from turnkeep.store.records import APPROVAL, expect_record

LEASE_MS = 4000
OUTBOX_MS = 5000

OnStored = Callable[[int, int, bytes], None]
"""Gets each batch once Redis has it: the first frame's id, the id after its last, and its bytes."""


@dataclass(slots=True)
class _Batch:
    packed: bytes
    frames: bytes
    frame_count: int
    entry_count: int


class Writer:
    """A `Recorder` on Redis. One batch is in flight at a time, and whatever is queued meanwhile makes the next."""

    def __init__(
        self, database: Database, record: RunRecord, fence: str, entries: list[Entry], on_stored: OnStored
    ) -> None:
        self.record = record
        self.entries = entries
        self.frame_count = record.frame_count
        self.stored_frames = record.frame_count
        self.lost: asyncio.Future[FenceLost] = asyncio.get_running_loop().create_future()
        """Resolves when nothing more can be recorded."""
        self._database = database
        self._fence = fence
        self._on_stored = on_stored
        self._keys = database.keys.run(record.ref)[:4]
        self._member = member(record.ref)
        self._stored_entries = record.entry_count
        self._frames: list[bytes] = []
        self._entries: list[bytes] = []
        self._fields: dict[str, str | int] = {}
        self._awaits_first_token = record.first_token_ms is None
        self._bytes = record.bytes_written
        self._renew = False
        self._submitted = False
        self._closing = False
        self._in_flight: _Batch | None = None
        self._waiters: list[asyncio.Future[None]] = []

    def emit(self, event: frames.EventName, data: Mapping[str, Any]) -> int:
        frame_id = self.frame_count
        self._frames.append(frames.encode(frame_id, event, data))
        self.frame_count += 1
        if event == "approval":
            # Stored with the frame, so that an answer can never arrive before its question.
            self._fields[APPROVAL + data["id"]] = "pending"
        elif self._awaits_first_token and event in ("text", "thinking"):
            self._awaits_first_token = False
            self._fields["first_token"] = self.record.duration_ms(int(time.time() * 1000))
        if not self._submitted:
            self._submit()
        return frame_id

    def note(self, entry: Entry) -> None:
        self._entries.append(jsonio.dumps(entry))
        self.entries.append(entry)
        self._submit()

    def renew(self) -> None:
        """Extend the lease, and so find out whether the fence is still ours."""
        self._renew = True
        self._submit()

    async def commit(self) -> None:
        frame_count, entry_count = self.frame_count, len(self.entries)
        await self._until(lambda: self.stored_frames >= frame_count and self._stored_entries >= entry_count)

    async def release(self, *, to_wait: bool = False, failed_attempt: bool = False) -> RunRecord:
        await self.commit()
        await self._close()
        _, flat = await persistently(
            lambda: self._database.run_script(
                scripts.RELEASE,
                self.record.ref,
                fence=self._fence,
                fields={"bytes": self._bytes},
                failed_attempt=failed_attempt,
                wait_ms=self._database.lifetimes.approval * 1000 if to_wait else None,
                due_ms=LEASE_MS,
            )
        )
        if not flat:
            raise StateLost
        return expect_record(self.record.ref, flat)

    async def finish(self, result: Finished) -> RunRecord:
        """Store the final state, with the frames that are still queued."""
        await self._close()
        record, lifetimes, before = self.record, self._database.lifetimes, self.stored_frames
        closing = closing_frames(record.ref.run_id, self.frame_count, result)
        batch, after = b"".join([*self._frames, *closing]), self.frame_count + len(closing)
        values = [batch, jsonio.dumps(result_to_json(result))]
        if record.conversation_id:
            binding = result.transcript.binding
            values += [encode_message(each, record.ref.run_id, binding=binding) for each in result.transcript.messages]
        fields = self._fields | {"status": result.status, "bytes": self._bytes + sum(map(len, values))}
        fields["finisher"] = secrets.token_hex(8)
        outcome, flat = await persistently(
            lambda: self._database.run_script(
                scripts.FINISH,
                record.ref,
                *values,
                conversation=record.conversation_id,
                fence=self._fence,
                frames_before=before,
                frames_after=after,
                entries=self._stored_entries,
                fields=fields | {"error": result.failure.code} if result.failure else fields,
                message_prefix=answer_prefix(record.stem),
                run_ttl=lifetimes.run,
                frames_ttl=lifetimes.frames,
                due_ms=OUTBOX_MS,
            )
        )
        if outcome != b"finished":
            raise _loss(outcome)
        self._on_stored(before, after, batch)
        return expect_record(record.ref, flat)

    def abandon(self) -> None:
        self._stop(FenceLost())

    async def _close(self) -> None:
        self._closing = True
        await self._until(lambda: not self._submitted)

    async def _until(self, done: Callable[[], bool]) -> None:
        while not self.lost.done():
            if done():
                return
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter
        raise self.lost.result()

    def _submit(self) -> None:
        if not (self._submitted or self._closing):
            self._submitted = True
            self._database.pipe.submit(self, can_wait=True)

    def command(self) -> bytes:
        # A batch whose reply was lost is sent again as it was, so that the script can tell that it has landed.
        if self._in_flight is None:
            batch, entries, before = b"".join(self._frames), self._entries, self.stored_frames
            packed = pack_script(
                scripts.APPEND,
                self._keys,
                self._fence,
                before,
                self.frame_count,
                self._stored_entries,
                batch,
                self._database.lifetimes.live_run,
                LEASE_MS if self._renew else 0,
                self._member,
                len(entries),
                *entries,
                *chain.from_iterable(self._fields.items()),
            )
            self._in_flight = _Batch(packed, batch, self.frame_count, self._stored_entries + len(entries))
            self._bytes += len(batch) + sum(map(len, entries))
            self._frames, self._entries, self._fields, self._renew = [], [], {}, False
        return self._in_flight.packed

    def answer(self, reply: Any) -> None:
        if isinstance(reply, StoreUnavailable):
            if not self.lost.done():
                asyncio.get_running_loop().call_later(RETRY_SECONDS, self._database.pipe.submit, self)
            return
        batch, before = self._in_flight, self.stored_frames
        if reply != b"ok" or batch is None:
            self._stop(_loss(reply))
            return
        self.stored_frames, self._stored_entries = batch.frame_count, batch.entry_count
        self._in_flight, self._submitted = None, False
        if batch.frames:
            self._on_stored(before, batch.frame_count, batch.frames)
        if self._frames or self._entries or self._renew:
            self._submit()
        if self._waiters:
            self._wake()

    def _stop(self, why: FenceLost) -> None:
        self._closing = True
        if not self.lost.done():
            self.lost.set_result(why)
        self._wake()

    def _wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)


def _loss(reply: object) -> FenceLost:
    # A script error means that the stored keys disagree with each other.
    return FenceLost() if reply == b"fenced" else StateLost()
