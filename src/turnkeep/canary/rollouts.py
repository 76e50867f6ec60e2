"""Every change to a rollout. Each is a compare-and-set, so an operator's own write to the key always wins."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any
from uuid import uuid4

from turnkeep.canary.assessor import Assessor
from turnkeep.canary.rollout import Rollout, State, checked_margins, plan_stages
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.flags.rules import OFF
from turnkeep.store.overrides import OverrideStore, StoredRollout


@dataclass(frozen=True, slots=True)
class Change:
    action: str
    rollout: Rollout
    value: str | None = None
    """What to write to the override key."""


def advanced(rollout: Rollout, now: float) -> Change:
    if rollout.index + 1 == len(rollout.stages):
        return Change("finish", replace(rollout, state="done", stopped_at=now))
    stopped_at = now if rollout.state == "paused" else None
    moved = replace(rollout, index=rollout.index + 1, stage_started_at=now, key_written_at=now, stopped_at=stopped_at)
    return Change("promote", moved, moved.stage.value)


def paused(rollout: Rollout, now: float) -> Change:
    return Change("pause", replace(rollout, state="paused", stopped_at=rollout.stopped_at or now))


def turned_off(rollout: Rollout, state: State, now: float) -> Change:
    action = "rollback" if state == "rolled_back" else "abort"
    return Change(action, replace(rollout, state=state, stopped_at=now), str(OFF))


class Rollouts:
    def __init__(self, store: OverrideStore, assessor: Assessor, clock: Callable[[], float] = time.time) -> None:
        self._store = store
        self._assessor = assessor
        self._clock = clock

    async def current(self, surface: str) -> tuple[StoredRollout, Rollout | None]:
        """Pauses a running rollout whose key someone else has written."""
        while True:
            stored = await self._store.rollout(surface)
            rollout = Rollout.read(stored)
            if rollout is None or rollout.state != "running" or rollout.owns_key:
                return stored, rollout
            change = paused(rollout, self._clock())
            await self.apply(surface, stored, change, actor="canary", reason="An operator changed the key")

    async def apply(self, surface: str, read: StoredRollout, change: Change, *, actor: str, reason: str) -> bool:
        document = replace(change.rollout, reason=reason).to_json()
        return await self._store.replace_rollout(
            surface, read, document, value=change.value, actor=actor, action=change.action, reason=reason
        )

    async def status(self, surface: str) -> Json:
        await self._store.notice(surface)
        _, rollout = await self.current(surface)
        if rollout is None:
            return {"surface": surface, "rollout": None, "gates": await self._assessor.recent_gates(surface)}
        assessment = await self._assessor.assess(surface, rollout)
        state = {"stage": rollout.stage.name, "guarded": rollout.guarded, "waiting_for": assessment.waiting_for}
        gates = [asdict(gate) for gate in assessment.gates]
        return {"surface": surface, "rollout": {**asdict(rollout), **state}, "gates": gates}

    async def start(self, surface: str, *, actor: str, reason: str, plan: Mapping[str, Any]) -> None:
        """`plan` holds `margins` and the arguments of `plan_stages`. Without one, a paused rollout resumes."""
        options = dict(plan)
        margins = checked_margins(options.pop("margins", {}))
        stages = plan_stages(**options)

        def change(last: Rollout | None, now: float) -> Change:
            if last and last.state == "paused" and not plan:
                return _resumed(last, now)
            if last and last.live:
                raise _conflict(f"The rollout of {surface} is {last.state}. Abort it before starting another.")
            rollout = Rollout(uuid4().hex[:12], stages, now, now, now, margins=margins)
            baseline = rollout.period(0) if stages[0].name == "baseline" else last.baseline_period if last else None
            return Change("start", replace(rollout, baseline_period=baseline), rollout.stage.value)

        await self._change(surface, change, actor, reason)

    async def control(self, surface: str, action: str, *, actor: str, reason: str) -> None:
        """`action` is `pause`, `resume`, `promote` or `abort`."""

        def change(rollout: Rollout | None, now: float) -> Change:
            if rollout is None or not rollout.live:
                raise _conflict(f"{surface} has no rollout under way. Begin one with `turnkeep canary start`.")
            match action:
                case "pause":
                    return paused(rollout, now)
                case "abort":
                    return turned_off(rollout, "aborted", now)
                case "resume":
                    return _resumed(rollout, now)
                case "promote" if rollout.owns_key:
                    return advanced(rollout, now)
            raise _conflict("An operator has changed the key since the rollout wrote it. Resume the rollout first.")

        await self._change(surface, change, actor, reason)

    async def _change(
        self, surface: str, decide: Callable[[Rollout | None, float], Change], actor: str, reason: str
    ) -> None:
        await self._store.notice(surface)
        stored, rollout = await self.current(surface)
        if not await self.apply(surface, stored, decide(rollout, self._clock()), actor=actor, reason=reason):
            raise _conflict("The rollout or its key changed at the same moment. Look at it, then try again.")


def _resumed(rollout: Rollout, now: float) -> Change:
    started_at = rollout.stage_started_at + now - (rollout.stopped_at or now)
    resumed = replace(rollout, state="running", stage_started_at=started_at, key_written_at=now, stopped_at=None)
    return Change("resume", resumed, rollout.stage.value)


def _conflict(message: str) -> Refusal:
    return Refusal("conflict", message)
