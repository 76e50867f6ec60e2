"""What must still happen after a run has ended: its telemetry, and its surface's follow-up."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Protocol

from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.contracts.outcomes import Finished, Transcript
from turnkeep.contracts.runs import RunRecord, RunRef
from turnkeep.contracts.telemetry import Completed, Telemetry
from turnkeep.store.claims import new_token
from turnkeep.store.runs import Runs

LEASE_MS = 6000
RETRY_FOR_MS = 24 * 3600 * 1000


class FollowUp(Protocol):
    async def follow_up(self, record: RunRecord, result: Finished, *, swept: bool) -> None:
        """Do what is owed, then clear the entry with `Runs.settle`. Until then the sweeper calls again."""


class OutboxLease:
    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.retry_in: float | None = None
        """Set this to keep the entry for another try. Otherwise it is cleared."""


@asynccontextmanager
async def working_on(runs: Runs, ref: RunRef) -> AsyncIterator[OutboxLease | None]:
    """Have a run's outbox entry to yourself. Gives `None` while another has it, or a retry is not yet due."""
    holder = new_token()
    record = await runs.lease_outbox(ref, holder, LEASE_MS)
    if record is None:
        yield None
        return

    async def keep_lease() -> None:
        while True:
            await asyncio.sleep(LEASE_MS / 3000)
            with suppress(StoreUnavailable):
                await runs.lease_outbox(ref, holder, LEASE_MS)

    lease, keeping = OutboxLease(record), asyncio.create_task(keep_lease())
    try:
        yield lease
    finally:
        keeping.cancel()
    if lease.retry_in is None:
        await runs.settle(ref, done=True, reports=False)
    else:
        await runs.lease_outbox(ref, holder, int(lease.retry_in * 1000))


class Outbox:
    def __init__(self, runs: Runs, telemetry: Telemetry, follow_ups: Mapping[str, FollowUp]) -> None:
        self._runs = runs
        self._telemetry = telemetry
        self._follow_ups = follow_ups

    async def work_off(self, record: RunRecord, result: Finished | None = None) -> None:
        """The process that ended the run has its `result`. The sweeper comes without."""
        swept, follow_up = result is None, self._follow_ups.get(record.ref.surface)
        result = result or await self._runs.result(record.ref)
        result = result or Finished(record.final_status or "failed", Transcript())  # its content was erased
        if await self._runs.settle(record.ref, done=follow_up is None):
            self._telemetry.emit(_completed(record, result))
        if follow_up:
            await follow_up.follow_up(record, result, swept=swept)


def _completed(record: RunRecord, result: Finished) -> Completed:
    return Completed(
        record.scope,
        status=result.status,
        duration_ms=record.duration_ms(record.since),
        model=result.transcript.model,
        usage=result.transcript.usage,
        error_class=record.error_class,
        stop_reason=result.stop_reason,
        first_token_ms=record.first_token_ms,
        retries=record.failed_attempts + result.transcript.retries,
        temporal_actions=_temporal_actions(record),
        bytes_written=record.bytes_written,
        result_shape=tuple((name, value) for name, value in (result.output or {}).items() if isinstance(value, bool)),
    )


def _temporal_actions(record: RunRecord) -> int:
    """An estimate: the start, each slice, and a heartbeat every few seconds."""
    if record.path == "inline":
        return 0
    return 1 + record.slices + record.duration_ms(record.since) // 2500
