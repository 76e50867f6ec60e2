"""Advances rollouts, and rolls them back. It runs in every gateway and needs nothing but Redis."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from turnkeep.canary.assessor import Assessor
from turnkeep.canary.rollout import Rollout
from turnkeep.canary.rollouts import Rollouts, advanced, turned_off
from turnkeep.store.alerts import Alert, RaiseAlert
from turnkeep.store.counts import CountStore
from turnkeep.store.fleet import FleetStore
from turnkeep.store.keys import override
from turnkeep.store.overrides import StoredRollout

REVIEW_SECONDS = 5
PROBE_TIMEOUT_SECONDS = 3
PROBE_FAILING_SECONDS = 10
BREAKER_BUCKET = 10
BREAKER_WINDOW_SECONDS = 30
BREAKER_FAILURES = 5
BREAKER_SHARE = 0.1


class Guard:
    def __init__(
        self,
        surfaces: Sequence[str],
        *,
        rollouts: Rollouts,
        assessor: Assessor,
        counts: CountStore,
        fleet: FleetStore,
        raise_alert: RaiseAlert,
        temporal_is_up: Callable[[], Awaitable[bool]],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._surfaces = surfaces
        self._rollouts = rollouts
        self._assessor = assessor
        self._counts = counts
        self._fleet = fleet
        self._raise_alert = raise_alert
        self._temporal_is_up = temporal_is_up
        self._clock = clock
        self._failing_since: float | None = None

    async def check_breaker(self) -> None:
        """The fast check, for faults that need no statistics."""
        guarded = []
        for surface in self._surfaces:
            stored, rollout = await self._rollouts.current(surface)
            if rollout and rollout.guarded:
                guarded.append((surface, stored, rollout))
        if not guarded:
            self._failing_since = None
            return
        outage = await self._temporal_outage()
        for surface, stored, rollout in guarded:
            if reason := outage or await self._failing_starts(surface, rollout):
                await self._roll_back(surface, stored, rollout, "breaker", reason)

    async def review(self) -> None:
        """The slow check. The gateways take turns."""
        for surface in self._surfaces:
            _, rollout = await self._rollouts.current(surface)
            if rollout and rollout.in_control and await self._fleet.take_turn(f"review-{surface}", REVIEW_SECONDS):
                await self.review_now(surface)

    async def review_now(self, surface: str) -> None:
        stored, rollout = await self._rollouts.current(surface)
        if rollout is None or not rollout.in_control:
            return
        assessment = await self._assessor.assess(surface, rollout)
        if assessment.harm:
            await self._roll_back(surface, stored, rollout, "canary", f"Harm: {'; '.join(map(str, assessment.harm))}")
        elif rollout.state == "running" and not assessment.waiting_for:
            reason = f"No harm seen in the {rollout.stage.name} stage"
            await self._rollouts.apply(surface, stored, advanced(rollout, self._clock()), actor="canary", reason=reason)

    async def _temporal_outage(self) -> str | None:
        began = self._clock()
        try:
            is_up = await asyncio.wait_for(self._temporal_is_up(), PROBE_TIMEOUT_SECONDS)
        except Exception:
            is_up = False
        self._failing_since = None if is_up else self._failing_since or began
        if self._failing_since and (seconds := self._clock() - self._failing_since) >= PROBE_FAILING_SECONDS:
            return f"Temporal has failed its probe for {seconds:.0f} s"
        return None

    async def _failing_starts(self, surface: str, rollout: Rollout) -> str | None:
        now = self._clock()
        # Skip the bucket in which the key was written: it may hold the failures behind an earlier rollback.
        since = max(now - BREAKER_WINDOW_SECONDS, rollout.key_written_at + BREAKER_BUCKET)
        names = ["workflow:dispatch:start_failed", "workflow:dispatch:started"]
        buckets = await self._counts.tally(surface, BREAKER_BUCKET, since, now, names)
        failed, total = sum(failed for failed, _ in buckets), sum(map(sum, buckets))
        if failed >= max(BREAKER_FAILURES, BREAKER_SHARE * total):
            return f"{failed} of the last {total} workflow starts failed"
        return None

    async def _roll_back(self, surface: str, read: StoredRollout, rollout: Rollout, actor: str, reason: str) -> None:
        change = turned_off(rollout, "rolled_back", self._clock())
        if await self._rollouts.apply(surface, read, change, actor=actor, reason=reason):
            text = f"Rolled back from the {rollout.stage.name} stage: {override(surface)} is now off. {reason}."
            self._raise_alert(Alert("rollback", surface, text, quiet_seconds=0))
