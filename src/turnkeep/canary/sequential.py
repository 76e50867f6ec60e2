"""The difference between the paths, with an interval that stays valid however often it is looked at.

Three things would fool a plain comparison:

- Failures cluster by user. So a group of users, not a run, is the unit of the variance, and its weight is capped.
- The split changes between stages, so a bad day would weigh more on one path. So the paths are compared within each
  stage, and the differences are pooled with Mantel-Haenszel weights.
- Constant checking finds chance differences. So the interval is a normal-mixture confidence sequence.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

Sample = Mapping[str, tuple[float, float]]
"""For each group of users: how many runs, and the sum of their values."""

FEWEST_GROUPS = 10
SMALLEST_CAP = 4
CAP_IN_MEDIANS = 3


@dataclass(frozen=True, slots=True)
class Estimate:
    difference: float
    """Workflow minus inline."""
    inline: float
    variance: float | None
    """None with too few users to tell."""

    def radius(self, alpha: float, scale: float) -> float | None:
        """Each end is ever wrong with a chance of about `alpha`. It is tightest for differences near `scale`."""
        if self.variance is None:
            return None
        information = scale**2 / self.variance
        return math.sqrt(self.variance * (1 + 1 / information) * (math.log1p(information) - 2 * math.log(2 * alpha)))


class _Arm:
    def __init__(self, sample: Sample, cap: float) -> None:
        self.groups = [(group, min(runs, cap), runs, total / runs) for group, (runs, total) in sample.items()]
        self.weight = sum(weight for _, weight, _, _ in self.groups)
        self.mean = sum(weight * mean for _, weight, _, mean in self.groups) / self.weight

    def variance_of_rate(self, rate: float) -> float:
        """If runs were independent. Having seen no event does not make the rate zero."""
        rate = max(rate, 1 / (self.weight + 2))
        spread = sum(weight * weight / runs for _, weight, runs, _ in self.groups) / self.weight**2
        return rate * (1 - min(rate, 0.5)) * spread


def estimate(stages: Sequence[tuple[Sample, Sample]], *, is_rate: bool) -> Estimate | None:
    """Takes the workflow and inline samples of each stage. None until some stage has both."""
    stages = [stage for stage in stages if all(stage)]
    if not stages:
        return None
    total = difference = baseline = floor = 0.0
    influence: dict[str, float] = defaultdict(float)
    for samples in stages:
        workflow, inline = (
            _Arm(sample, max(SMALLEST_CAP, CAP_IN_MEDIANS * median_low(runs for runs, _ in sample.values())))
            for sample in samples
        )
        both = workflow.weight + inline.weight
        share = workflow.weight * inline.weight / both
        total += share
        difference += share * (workflow.mean - inline.mean)
        baseline += share * inline.mean
        for sign, arm in ((1, workflow), (-1, inline)):
            for group, weight, _, mean in arm.groups:
                influence[group] += sign * share * weight * (mean - arm.mean) / arm.weight
        if is_rate:
            pooled = (workflow.weight * workflow.mean + inline.weight * inline.mean) / both
            floor += share**2 * (workflow.variance_of_rate(pooled) + inline.variance_of_rate(pooled))

    groups = min(len({group for stage in stages for group in stage[side]}) for side in (0, 1))
    if groups < FEWEST_GROUPS:
        return Estimate(difference / total, baseline / total, None)
    # Widened to the variance of Student's t, because with few groups the variance is itself a guess.
    clustered = sum(value * value for value in influence.values()) * groups / (groups - 3)
    return Estimate(difference / total, baseline / total, max(clustered / total**2, floor / total**2, 1e-12))
