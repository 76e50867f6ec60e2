"""A rollout's plan and state."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Literal

from turnkeep.canary.gates import GATES
from turnkeep.canary.spans import parse_span
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.flags.rules import EVERYONE, OFF, Rule
from turnkeep.store.counts import DAY
from turnkeep.store.overrides import StoredRollout

State = Literal["running", "paused", "rolled_back", "aborted", "done"]

INTERNAL_RUNS = 20
MOST_STAGES = 10


@dataclass(frozen=True, slots=True)
class Stage:
    name: str
    value: str
    """What the override key holds."""
    seconds: float
    min_runs: int


def plan_stages(
    *,
    stages: Sequence[str] = ("internal", "5", "25", "100"),
    baseline: str = "7d",
    hold: str = "3d",
    bake: str = "14d",
    min_runs: int = 200,
) -> list[Stage]:
    rules = [Rule.require(stage) for stage in stages]
    if (
        not 0 < len(rules) <= MOST_STAGES
        or OFF in rules
        or any(a.percentage >= b.percentage for a, b in pairwise(rules))
    ):
        raise Refusal("invalid_request", f"Give 1 to {MOST_STAGES} stages that only rise, such as internal,5,25,100.")
    plan = [
        Stage(f"{rule}%", str(rule), parse_span(hold), min_runs)
        if rule.percentage
        else Stage("internal", str(rule), parse_span(hold), min(min_runs, INTERNAL_RUNS))
        for rule in rules
    ]
    if seconds := parse_span(baseline):
        plan.insert(0, Stage("baseline", str(OFF), seconds, min_runs))
    if (seconds := parse_span(bake)) and rules[-1] == EVERYONE:
        plan.append(Stage("bake", str(EVERYONE), seconds, min_runs))
    return plan


def checked_margins(margins: Mapping[str, float]) -> dict[str, float]:
    names = [gate.name for gate in GATES]
    for name, margin in margins.items():
        if name not in names:
            raise Refusal("invalid_request", f"There is no gate {name[:40]!r}. The gates are {', '.join(names)}.")
        if not (math.isfinite(margin) and margin > 0):
            raise Refusal("invalid_request", f"The margin of {name} must be above zero.")
    return dict(margins)


def daily_period(at: float) -> str:
    """Where evidence goes while no rollout is in control."""
    return f"day-{int(at // DAY)}"


@dataclass(frozen=True, slots=True)
class Rollout:
    id: str
    stages: list[Stage]
    started_at: float
    stage_started_at: float
    """Moved forward by the length of each pause."""
    key_written_at: float
    state: State = "running"
    index: int = 0
    stopped_at: float | None = None
    reason: str = ""
    margins: dict[str, float] = field(default_factory=dict)
    baseline_period: str | None = None
    """It can be an earlier rollout's, so that a retry need not wait another week."""
    owns_key: bool = True

    @classmethod
    def read(cls, stored: StoredRollout) -> "Rollout | None":
        if stored.document is None:
            return None
        # A newer release may have added fields.
        known = {name: value for name, value in stored.document.items() if name in cls.__match_args__}
        return cls(**{**known, "stages": [Stage(**stage) for stage in known["stages"]], "owns_key": stored.owns_key})

    def to_json(self) -> Json:
        return {"format": 1, **asdict(self)}

    @property
    def stage(self) -> Stage:
        return self.stages[self.index]

    @property
    def live(self) -> bool:
        return self.state in ("running", "paused")

    @property
    def in_control(self) -> bool:
        return self.live and self.owns_key

    @property
    def guarded(self) -> bool:
        """Whether harm would be rolled back."""
        return self.in_control and self.stage.value != str(OFF)

    def period(self, index: int) -> str:
        return f"{self.id}-{index}"
