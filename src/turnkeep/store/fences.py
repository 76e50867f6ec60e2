"""Taking a run's fence, and keeping it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from turnkeep.contracts import jsonio
from turnkeep.contracts.journal import Entry
from turnkeep.contracts.runs import RunRecord, Ticket
from turnkeep.store import scripts
from turnkeep.store.claims import new_token
from turnkeep.store.database import Database, persistently
from turnkeep.store.records import expect_record, parse_record
from turnkeep.store.relay import Relay
from turnkeep.store.runs import SEALED
from turnkeep.store.writer import LEASE_MS, Writer

RUNS_FOR_A_MILLISECOND = 25
LONGEST_PACE_MS = 4
RENEW_SECONDS = 1.0
RECONNECT_SECONDS = 2.0
"""After an outage, how long holders get to renew before anyone may take their runs."""


@dataclass(frozen=True, slots=True)
class Taken:
    writer: Writer
    took_over: bool
    """From a holder whose lease ran out, which counts as a failed attempt."""


@dataclass(frozen=True, slots=True)
class NotTaken:
    record: RunRecord | None
    """`None` when Redis has no such run."""


@dataclass(frozen=True, slots=True)
class HeldElsewhere:
    lease_left: float


class Fences:
    def __init__(self, database: Database, relay: Relay) -> None:
        self._database = database
        self._relay = relay
        self._held: set[Writer] = set()

    async def take(self, ticket: Ticket, workflow_run_id: str | None) -> Taken | NotTaken | HeldElsewhere:
        ref, fence, database = ticket.ref, new_token(), self._database
        outcome, flat, *detail = await persistently(
            lambda: database.run_script(
                scripts.TAKE,
                ref,
                token=ticket.token,
                fence=fence,
                lease_ms=LEASE_MS,
                patient=database.steady_for() < RECONNECT_SECONDS,
                fields={"workflow_run": workflow_run_id or ""},
            )
        )
        if outcome == b"held":
            return HeldElsewhere(detail[0] / 1000)
        if outcome != b"taken":
            return NotTaken(parse_record(ref, flat))
        entries = [jsonio.loads(entry) for entry in detail[0]]
        return Taken(self._writer(expect_record(ref, flat), fence, entries), took_over=bool(detail[1]))

    def for_sealed(self, record: RunRecord) -> Writer:
        return self._writer(record, SEALED, [])

    def _writer(self, record: RunRecord, fence: str, entries: list[Entry]) -> Writer:
        return Writer(self._database, record, fence, entries, partial(self._relay.deliver, record.ref))

    @contextmanager
    def holding(self, writer: Writer) -> Iterator[None]:
        """Renew the lease, and look at once when the run is signalled."""
        ref = writer.record.ref
        self._held.add(writer)
        self._set_pace()
        try:
            with self._relay.written_here(ref), self._relay.on_signal(ref, writer.renew):
                yield
        finally:
            self._held.discard(writer)
            self._set_pace()
            writer.abandon()

    def _set_pace(self) -> None:
        """A round trip costs more than the frames in it, so with many runs, a few milliseconds' worth share one."""
        self._database.pipe.pace = min(len(self._held) // RUNS_FOR_A_MILLISECOND, LONGEST_PACE_MS) / 1000

    async def keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            for writer in self._held:
                writer.renew()
