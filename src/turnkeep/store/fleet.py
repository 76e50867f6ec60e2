"""What each live gateway sees, and who does the periodic work that one gateway is enough for."""

import time
from dataclasses import asdict, dataclass

from redis.asyncio import Redis

from turnkeep.contracts.dispatch import Environment
from turnkeep.contracts.jsonio import Json, dumps, loads
from turnkeep.store.connection import reaching_redis
from turnkeep.store.keys import Keys

SILENT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class GatewayView:
    gateway: str
    at: float
    env: Environment
    posthog: bool
    internal_users: list[str]
    surfaces: dict[str, Json]
    """For each: the `override` in force, the deploy-time `default`, and any `fault` in reading the key."""


class FleetStore:
    def __init__(self, redis: Redis, keys: Keys) -> None:
        self._redis = redis
        self._keys = keys
        self._views = keys.expiring("fleet", "gateways")

    async def publish(self, view: GatewayView) -> None:
        pipeline = self._redis.pipeline()
        pipeline.hset(self._views, view.gateway, dumps(asdict(view)))
        pipeline.expire(self._views, SILENT_SECONDS)
        with reaching_redis():
            await pipeline.execute()

    async def withdraw(self, *gateways: str) -> None:
        with reaching_redis():
            await self._redis.hdel(self._views, *gateways)

    async def live(self) -> list[GatewayView]:
        """The gateways that have spoken lately. The rest are forgotten."""
        with reaching_redis():
            views = [GatewayView(**loads(view)) for view in await self._redis.hvals(self._views)]
        if silent := {view.gateway for view in views if view.at < time.time() - SILENT_SECONDS}:
            await self.withdraw(*silent)
        return sorted((view for view in views if view.gateway not in silent), key=lambda view: view.gateway)

    async def take_turn(self, chore: str, seconds: float) -> bool:
        """True for one caller in each period."""
        with reaching_redis():
            return bool(await self._redis.set(self._keys.expiring("fleet", chore), 1, nx=True, px=int(seconds * 1000)))
