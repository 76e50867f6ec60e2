import pytest

from tests.canary.simulation import PRICES
from turnkeep.canary.assessor import Assessor
from turnkeep.canary.counter import CanaryCounter
from turnkeep.canary.guard import Guard
from turnkeep.canary.rates import RateAlerts
from turnkeep.canary.rollouts import Rollouts
from turnkeep.store.connection import open_redis
from turnkeep.store.counts import CountStore
from turnkeep.store.fleet import FleetStore
from turnkeep.store.keys import Keys
from turnkeep.store.overrides import OverrideStore


class Bench:
    """The canary's parts on real Redis, with a clock that the test moves."""

    def __init__(self, redis, keys):
        self.now = 1_800_000_000.0
        self.temporal_up = True
        self.alerts = []
        self.overrides, counts, fleet = OverrideStore(redis, keys), CountStore(redis, keys), FleetStore(redis, keys)
        self.counter = CanaryCounter(counts, self.overrides, PRICES, self.clock)
        self.assessor = Assessor(counts, self.clock)
        self.rollouts = Rollouts(self.overrides, self.assessor, self.clock)
        shared = {"counts": counts, "fleet": fleet, "raise_alert": self.alerts.append, "clock": self.clock}
        self.rates = RateAlerts(["chat"], env="staging", **shared)
        self.guard, self.other_guard = (
            Guard(["chat"], rollouts=self.rollouts, assessor=self.assessor, temporal_is_up=self.probe, **shared)
            for _ in range(2)
        )

    def clock(self):
        return self.now

    async def probe(self):
        return self.temporal_up

    async def see(self, records):
        for record in records:
            self.counter(record)
        await self.counter.flush()

    async def start(self, surface="chat", **plan):
        await self.rollouts.start(surface, actor="ann", reason="", plan=plan)

    async def review(self, after=0, surface="chat"):
        """Returns the rollout, with the key's value."""
        self.now += after
        await self.guard.review_now(surface)
        return {
            **(await self.rollouts.status(surface))["rollout"],
            "key": (await self.overrides.read([surface]))[surface],
        }


@pytest.fixture
async def bench(redis_url, deployment):
    async with open_redis(redis_url) as redis:
        yield Bench(redis, Keys(deployment))
