"""The gates: is the workflow path worse than inline by more than a margin?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from turnkeep.canary.sequential import Sample, estimate
from turnkeep.canary.tally import Column, Evidence

Verdict = Literal["harm", "no harm seen", "proven", "not enough data"]

UNNOTICED_MS = 250
"""A slowdown below this is within the margin, however fast inline is."""


@dataclass(frozen=True, slots=True)
class Gate:
    name: str
    runs: Column
    total: Column
    unit: Literal["points", "percent"]
    """Points are a difference of means. Percent is a ratio of geometric means, which one long run cannot swing."""
    margin: float
    scale: float
    """The size of difference that the test is tuned to catch."""
    alpha: float = 0.005
    is_rate: bool = False
    is_time: bool = False
    parity: bool = False
    """A difference either way is harm."""
    higher_is_better: bool = False
    eager: bool = False
    """It is harm once the path is surely worse, and probably by more than the margin. Others must be sure of both."""


COMPLETION = Gate(
    "completion", Column.ATTEMPTS, Column.FAILURES, "points", 0.5, 0.03,
    alpha=0.05, is_rate=True, higher_is_better=True, eager=True,
)  # fmt: skip
GATES = (
    COMPLETION,
    Gate("errors", Column.ATTEMPTS, Column.ERRORS, "points", 2, 0.05, is_rate=True),
    Gate("retries", Column.ATTEMPTS, Column.RETRIED, "points", 2, 0.05, is_rate=True),
    Gate("duration", Column.COMPLETED, Column.LOG_DURATION, "percent", 25, 0.25, is_time=True),
    Gate("first_token", Column.STREAMED, Column.LOG_FIRST_TOKEN, "percent", 25, 0.25, is_time=True),
    Gate("cost", Column.PRICED, Column.LOG_COST, "percent", 15, 0.25),
    Gate("tokens", Column.COMPLETED, Column.LOG_TOKENS, "percent", 10, 0.25, parity=True),
    Gate("cache", Column.COMPLETED, Column.CACHE_SHARE, "points", 5, 0.1, parity=True),
)


@dataclass(frozen=True, slots=True)
class Comparison:
    """Where one stage's rows for each path come from."""

    workflow: Evidence
    inline: Evidence
    random_users: bool = True
    """Internal users ask other things than the public, so only their failures can be compared."""


@dataclass(frozen=True, slots=True)
class GateResult:
    """Differences are workflow against inline, in `unit`."""

    name: str
    verdict: Verdict
    unit: str
    margin: float
    worse: Literal["lower", "higher", "either"]
    workflow_runs: int
    inline_runs: int
    difference: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        interval = "" if self.low is None else f" ({self.low:+.1f} to {self.high:+.1f})"
        return f"{self.name} differs by {self.difference or 0:+.1f} {self.unit}{interval}, margin {self.margin:g}"


def judge(comparisons: Sequence[Comparison], margins: Mapping[str, float]) -> list[GateResult]:
    return [judge_one(gate, comparisons, margins.get(gate.name, gate.margin)) for gate in GATES]


def judge_one(gate: Gate, comparisons: Sequence[Comparison], margin: float) -> GateResult:
    stages = [
        (_sample(gate, comparison.workflow, "workflow"), _sample(gate, comparison.inline, "inline"))
        for comparison in comparisons
        if comparison.random_users or gate.is_rate
    ]
    # The baseline can stand against several stages, and is counted once.
    controls = {id(c.inline): c.inline for c in comparisons if c.random_users or gate.is_rate}.values()
    workflow_runs = sum(int(runs) for workflow, _ in stages for runs, _ in workflow.values())
    inline_runs = sum(int(runs) for rows in controls for runs, _ in _sample(gate, rows, "inline").values())
    worse: Literal["lower", "higher", "either"] = (
        "either" if gate.parity else "lower" if gate.higher_is_better else "higher"
    )

    found = estimate(stages, is_rate=gate.is_rate)
    if found is None:
        return GateResult(gate.name, "not enough data", gate.unit, margin, worse, workflow_runs, inline_runs)
    if gate.is_time:
        margin = max(margin, round(100 * UNNOTICED_MS / math.exp(found.inline)))
    facts = (gate.unit, margin, worse, workflow_runs, inline_runs, _shown(gate, found.difference))
    radius = found.radius(gate.alpha, gate.scale)
    if radius is None:
        return GateResult(gate.name, "not enough data", *facts)

    limit = math.log1p(margin / 100) if gate.unit == "percent" else margin / 100
    size = abs(found.difference) if gate.parity else found.difference
    harm = size > max(radius, limit) if gate.eager else size - radius > limit
    verdict: Verdict = "harm" if harm else "proven" if size + radius < limit else "no harm seen"
    low, high = sorted(_shown(gate, found.difference + side * radius) for side in (-1, 1))
    return GateResult(gate.name, verdict, *facts, low, high)


def _sample(gate: Gate, evidence: Evidence, path: str) -> Sample:
    runs, total, prefix = int(gate.runs), int(gate.total), f"{path}:"
    return {
        group.removeprefix(prefix): (row[runs], row[total])
        for group, row in evidence.items()
        if row[runs] and group.startswith(prefix)
    }


def _shown(gate: Gate, difference: float) -> float:
    if gate.unit == "percent":
        return round(100 * math.expm1(min(difference, 20)), 3)
    return round(100 * (-difference if gate.higher_is_better else difference), 3) + 0.0
