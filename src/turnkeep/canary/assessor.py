"""Reads the canary's numbers: the report, the gates, and what a stage still waits for."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from statistics import median

from turnkeep.canary.gates import COMPLETION, Comparison, GateResult, judge
from turnkeep.canary.report import bucket_width, by_path
from turnkeep.canary.rollout import Rollout, daily_period
from turnkeep.canary.spans import format_span, parse_span
from turnkeep.canary.tally import PATHS, Column, Evidence
from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.jsonio import Json
from turnkeep.flags.rules import EVERYONE, OFF
from turnkeep.store.counts import DAY, HOUR, CountStore

SUSPECT_POINTS = 5
"""A stage does not advance while completion looks this much worse, even if that is not proven."""


@dataclass(frozen=True, slots=True)
class Assessment:
    gates: list[GateResult]
    waiting_for: list[str]
    """Empty when the stage may advance."""

    @property
    def harm(self) -> list[GateResult]:
        return [gate for gate in self.gates if gate.verdict == "harm"]


class Assessor:
    def __init__(self, counts: CountStore, clock: Callable[[], float] = time.time) -> None:
        self._counts = counts
        self._clock = clock

    async def report(self, surface: str, window: str) -> Json:
        span, buckets = await self._window(surface, window)
        return {**span, "paths": await asyncio.to_thread(by_path, buckets.values())}

    async def series(self, surface: str, window: str) -> Json:
        span, buckets = await self._window(surface, window)
        points = await asyncio.to_thread(lambda: [{"at": at, **by_path([counts])} for at, counts in buckets.items()])
        return {**span, "points": points}

    async def recent_gates(self, surface: str) -> list[Json]:
        """Over the last week's traffic outside any rollout, a day at a time."""
        days = await self._counts.evidence(surface, [daily_period(self._clock() - day * DAY) for day in range(7)])
        return [asdict(gate) for gate in await asyncio.to_thread(judge, [Comparison(day, day) for day in days], {})]

    async def assess(self, surface: str, rollout: Rollout) -> Assessment:
        periods = [rollout.period(index) for index in range(rollout.index + 1)]
        baseline, *stages = await self._counts.evidence(surface, [rollout.baseline_period or "none", *periods])
        comparisons, control = [], baseline
        for stage, evidence in zip(rollout.stages, stages, strict=False):
            if stage.value == str(EVERYONE):
                comparisons.append(Comparison(evidence, control))
            elif stage.value != str(OFF):
                comparisons.append(Comparison(evidence, evidence, random_users=stage.value != "internal"))
                control = baseline or evidence
        gates = await asyncio.to_thread(judge, comparisons, rollout.margins)
        return Assessment(gates, await self._waiting_for(surface, rollout, stages[-1], gates) if rollout.live else [])

    async def _waiting_for(
        self, surface: str, rollout: Rollout, evidence: Evidence, gates: list[GateResult]
    ) -> list[str]:
        stage, waiting = rollout.stage, []
        if (left := rollout.stage_started_at + stage.seconds - (rollout.stopped_at or self._clock())) > 0:
            waiting.append(f"{format_span(left)} more in this stage")
        path = "inline" if stage.value == str(OFF) else "workflow"
        runs = sum(int(row[Column.ATTEMPTS]) for group, row in evidence.items() if group.startswith(path))
        if runs < stage.min_runs:
            who = " by the users in TURNKEEP_INTERNAL_USERS" if stage.value == "internal" else ""
            waiting.append(f"{stage.min_runs - runs} more {path} runs{who}")
        completion = next(gate for gate in gates if gate.name == COMPLETION.name)
        if (difference := completion.difference or 0) < -max(SUSPECT_POINTS, completion.margin):
            waiting.append(f"completion to recover: it looks {-difference:.1f} points worse")
        if surface != CHAT and stage.seconds >= DAY and not await self._saw_burst(surface, rollout.stage_started_at):
            waiting.append("a daily burst of jobs")
        return waiting

    async def _saw_burst(self, surface: str, since: float) -> bool:
        """Whether an hour since then was at least half as busy as a usual day's busiest."""
        now, names = self._clock(), [f"{path}:dispatch:started" for path in PATHS]
        hours = [sum(counts) for counts in await self._counts.tally(surface, HOUR, now - 7 * DAY + HOUR, now, names)]
        peaks = [peak for day in range(0, len(hours), 24) if (peak := max(hours[day : day + 24]))]
        in_stage = hours[max(0, len(hours) - int(now // HOUR - since // HOUR)) :]
        return bool(peaks) and max(in_stage, default=0) >= median(peaks) / 2

    async def _window(self, surface: str, window: str) -> tuple[Json, dict[int, dict[str, int]]]:
        seconds, now = parse_span(window), self._clock()
        width = bucket_width(seconds)
        buckets = await self._counts.buckets(surface, width, now - seconds, now)
        return {"surface": surface, "since": min(buckets), "until": now, "bucket_seconds": width}, buckets
