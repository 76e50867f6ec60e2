"""The telemetry sink that feeds the canary. It reaches Redis in batches, never from a turn."""

import time
from collections import deque
from collections.abc import Callable
from itertools import count

from turnkeep.canary.prices import Prices
from turnkeep.canary.rollout import Rollout, daily_period
from turnkeep.canary.tally import Tally, is_overdue
from turnkeep.contracts.telemetry import Record
from turnkeep.store.counts import DAY, CountStore
from turnkeep.store.overrides import OverrideStore


class CanaryCounter:
    def __init__(
        self, counts: CountStore, overrides: OverrideStore, prices: Prices, clock: Callable[[], float] = time.time
    ) -> None:
        self._counts = counts
        self._overrides = overrides
        self._prices = prices
        self._clock = clock
        self._open: dict[str, Tally] = {}
        self._unconfirmed: dict[str, tuple[int, float, Tally]] = {}
        self._overdue: deque[Record] = deque(maxlen=10_000)
        self._batches = count(1)

    def __call__(self, record: Record) -> None:
        self._tally(record.scope.surface).add(record)
        if is_overdue(record):
            self._overdue.append(record)

    async def flush(self) -> None:
        while self._overdue:
            scope = (record := self._overdue.popleft()).scope
            run = (scope.user_id, scope.run_id, scope.job_id, scope.execution_id)
            if await self._counts.is_first_report(scope.surface, [part or "" for part in run]):
                self._tally(scope.surface).add_overdue(record)
        # A batch whose reply was lost goes again unchanged, so that Redis can tell whether it has it.
        for surface in list(self._unconfirmed):
            await self._send(surface)
        for surface in list(self._open):
            if (tally := self._open.pop(surface)).counts:
                self._unconfirmed[surface] = (next(self._batches), self._clock(), tally)
                await self._send(surface)

    def _tally(self, surface: str) -> Tally:
        if surface not in self._open:
            self._open[surface] = Tally(self._prices)
        return self._open[surface]

    async def _send(self, surface: str) -> None:
        batch, at, tally = self._unconfirmed[surface]
        rollout = Rollout.read(await self._overrides.rollout(surface))
        period, days = (rollout.period(rollout.index), 120) if rollout and rollout.in_control else (daily_period(at), 8)
        await self._counts.add(
            surface,
            batch=batch,
            at=at,
            counts=tally.counts,
            period=period,
            period_lifetime=days * DAY,
            rows=tally.evidence,
        )
        del self._unconfirmed[surface]
