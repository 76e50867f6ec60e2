"""The alerts that depend on the whole fleet's counts."""

import time
from collections.abc import Callable, Sequence

from turnkeep.canary.report import ATTEMPTS, FAILURES
from turnkeep.contracts.dispatch import Environment
from turnkeep.store.alerts import Alert, RaiseAlert
from turnkeep.store.counts import DAY, HOUR, CountStore
from turnkeep.store.fleet import FleetStore

CHECK_SECONDS = 10
FALLBACK_SHARE = 0.01
FAILED_RATE_GAP = 0.02
FAILED_RATE_RUNS = 100
SPIKE_FAILURES = 5
SPIKE_SECONDS = 300


class RateAlerts:
    def __init__(
        self,
        surfaces: Sequence[str],
        *,
        counts: CountStore,
        fleet: FleetStore,
        env: Environment,
        raise_alert: RaiseAlert,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._surfaces = surfaces
        self._counts = counts
        self._fleet = fleet
        self._env = env
        self._raise_alert = raise_alert
        self._clock = clock

    async def check(self) -> None:
        if await self._fleet.take_turn("rate-alerts", CHECK_SECONDS):
            for surface in self._surfaces:
                await self.check_now(surface)

    async def check_now(self, surface: str) -> None:
        names = ["fallbacks", "dispatch:started", "dispatch:start_failed"]
        fallbacks, started, failed = await self._totals(surface, "workflow", 60, HOUR, names)
        if fallbacks > FALLBACK_SHARE * (dispatches := max(started + failed, fallbacks)):
            text = f"{fallbacks} of {dispatches} workflow dispatches in the last hour fell back to inline."
            self._raise_alert(Alert("fallback_rate", surface, text))

        # In production, the first start failure has already raised its own alert.
        if failed >= SPIKE_FAILURES and self._env != "production":
            [lately] = await self._totals(surface, "workflow", 60, SPIKE_SECONDS, ["dispatch:start_failed"])
            if lately >= SPIKE_FAILURES:
                self._raise_alert(Alert("start_failed", surface, f"{lately} workflow starts failed in five minutes."))

        workflow, inline = await self._failed_rate(surface, "workflow"), await self._failed_rate(surface, "inline")
        if workflow is not None and inline is not None and workflow - inline >= FAILED_RATE_GAP:
            text = f"Over 24 hours, {workflow:.1%} of workflow runs failed, against {inline:.1%} inline."
            self._raise_alert(Alert("failed_rate", surface, text, quiet_seconds=HOUR))

    async def _failed_rate(self, surface: str, path: str) -> float | None:
        counts = dict(zip(ATTEMPTS, await self._totals(surface, path, HOUR, DAY, ATTEMPTS), strict=True))
        runs = sum(counts.values())
        return sum(counts[name] for name in FAILURES) / runs if runs >= FAILED_RATE_RUNS else None

    async def _totals(self, surface: str, path: str, width: int, seconds: int, names: Sequence[str]) -> list[int]:
        now = self._clock()
        buckets = await self._counts.tally(surface, width, now - seconds, now, [f"{path}:{name}" for name in names])
        return [sum(column) for column in zip(*buckets, strict=True)]
