"""Seeded rollouts, judged by the real counters and gates. `python -m tests.canary.simulation` prints the full table."""

import random
from dataclasses import dataclass
from itertools import accumulate

from turnkeep.canary.gates import GATES, Comparison, judge_one
from turnkeep.canary.prices import ModelPrice, Prices
from turnkeep.canary.tally import PATHS, Tally
from turnkeep.contracts.telemetry import Completed, Scope
from turnkeep.contracts.usage import Usage

PRICES = Prices({"*": ModelPrice(3, 15)})


@dataclass(frozen=True)
class World:
    base_rate: float
    correlation: float
    """Of failures within a user. At 0.1 and a 2% base rate, a failure makes a user's next one six times as likely."""
    users: int = 1000
    """On each path. Activity is log-normal, so the busiest tenth makes about 40% of the runs."""
    drop: float = 0
    """The extra share of workflow runs that fail."""
    clustered_drop: bool = False
    """Whether the extra failures cluster like the rest, or strike any run."""


class Population:
    def __init__(self, world, path, rng):
        self.rng = rng
        drop = world.drop if path == "workflow" else 0
        mean = world.base_rate + drop * world.clustered_drop
        spread = 1 / max(world.correlation, 1e-6) - 1
        self.users = [
            (
                Scope("chat", f"{path}-{rng.getrandbits(40)}", dispatch_path=path),
                rng.betavariate(mean * spread, (1 - mean) * spread) + drop * (not world.clustered_drop),
                rng.lognormvariate(0, 0.5),
            )
            for _ in range(world.users)
        ]
        self.activity = list(accumulate(rng.lognormvariate(0, 1) for _ in self.users))

    def runs(self, count):
        rng = self.rng
        for scope, failure_rate, wordiness in rng.choices(self.users, cum_weights=self.activity, k=count):
            size = wordiness * rng.lognormvariate(0, 0.6)
            yield Completed(
                scope,
                "failed" if rng.random() < failure_rate else "completed",
                int(4000 * size),
                "model",
                Usage(300, int(400 * size), int(2000 * size) * (rng.random() < 0.7)),
                first_token_ms=int(700 * size**0.5),
                retries=rng.random() < 0.02,
            )


def runs_until_rollback(world, seed, *, runs, look_every, gates=GATES):
    """None if `runs` on each path pass with no harm found."""
    rng = random.Random(seed)
    populations = [Population(world, path, rng) for path in PATHS]
    tally = Tally(PRICES)
    for so_far in range(look_every, runs + 1, look_every):
        for population in populations:
            for run in population.runs(look_every):
                tally.add(run)
        comparison = [Comparison(tally.evidence, tally.evidence)]
        if any(judge_one(gate, comparison, gate.margin).verdict == "harm" for gate in gates):
            return so_far
    return None


def share_rolled_back(world, rollouts, **options):
    return sum(runs_until_rollback(world, seed, **options) is not None for seed in range(rollouts)) / rollouts


def main():
    print("| Base rate | Correlation | Users a path | Identical, rolled back | Drop caught | Clustered drop caught |")
    print("|---|---|---|---|---|---|")
    for facts in [(0.005, 0.1, 1000), (0.02, 0, 1000), (0.02, 0.1, 1000), (0.02, 0.3, 1000), (0.02, 0.1, 200)]:
        shares = [share_rolled_back(World(*facts), 100, runs=3000, look_every=100)]
        for clustered in (False, True):
            world = World(*facts, drop=0.05, clustered_drop=clustered)
            shares.append(share_rolled_back(world, 200, runs=1000, look_every=25, gates=GATES[:1]))
        print(
            f"| {facts[0]:.1%} | {facts[1]} | {facts[2]} | {' | '.join(f'{share:.1%}' for share in shares)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
