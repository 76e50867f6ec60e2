"""The canary's numbers: counts in time buckets for the report, and sums by group of users for the gates."""

from collections.abc import Mapping, Sequence
from uuid import uuid4

from redis.asyncio import Redis

from turnkeep.contracts.jsonio import dumps, loads
from turnkeep.store.connection import reaching_redis
from turnkeep.store.control_scripts import load_script
from turnkeep.store.keys import Keys

HOUR = 3600
DAY = 24 * HOUR
RETENTION = {10: HOUR // 2, 60: 3 * HOUR, HOUR: 8 * DAY, DAY: 92 * DAY}
"""How long the buckets of each width are kept, in seconds."""


class CountStore:
    def __init__(self, redis: Redis, keys: Keys) -> None:
        self._redis = redis
        self._keys = keys
        self._writer = uuid4().hex
        self._add = load_script(redis, "add_counts")

    async def add(
        self,
        surface: str,
        *,
        batch: int,
        at: float,
        counts: Mapping[str, int],
        period: str,
        period_lifetime: int,
        rows: Mapping[str, Sequence[float]],
    ) -> None:
        """Safe to repeat with the same `batch` number, until the next batch is sent."""
        buckets = [self._bucket(surface, width, int(at // width * width)) for width in RETENTION]
        keys = [self._key(surface, "writer", self._writer), self._key(surface, "evidence", period), *buckets]
        # As text, because Lua would print a large number with an exponent.
        amounts = {name: str(count) for name, count in counts.items()}
        lifetimes = [DAY, period_lifetime, *(kept + width for width, kept in RETENTION.items())]
        with reaching_redis():
            await self._add(keys, [batch, dumps(amounts), dumps(rows), *lifetimes])

    async def is_first_report(self, surface: str, run: Sequence[str]) -> bool:
        """Every sweep reports an overdue run again, from any process."""
        with reaching_redis():
            return bool(await self._redis.set(self._key(surface, "overdue", *run), 1, nx=True, ex=7 * DAY))

    async def buckets(self, surface: str, width: int, since: float, until: float) -> dict[int, dict[str, int]]:
        """Every bucket that overlaps the span, by its start."""
        starts = _starts(width, since, until)
        hashes = await self._hashes([self._bucket(surface, width, start) for start in starts])
        return {
            start: {name.decode(): int(count) for name, count in fields.items()}
            for start, fields in zip(starts, hashes, strict=True)
        }

    async def tally(
        self, surface: str, width: int, since: float, until: float, names: Sequence[str]
    ) -> list[list[int]]:
        """Only the named counts of the same buckets, which is much cheaper."""
        pipeline = self._redis.pipeline(transaction=False)
        for start in _starts(width, since, until):
            pipeline.hmget(self._bucket(surface, width, start), names)
        with reaching_redis():
            return [[int(count or 0) for count in counts] for counts in await pipeline.execute()]

    async def evidence(self, surface: str, periods: Sequence[str]) -> list[dict[str, list[float]]]:
        hashes = await self._hashes([self._key(surface, "evidence", period) for period in periods])
        return [{group.decode(): loads(row) for group, row in fields.items()} for fields in hashes]

    async def _hashes(self, keys: Sequence[str]) -> list[dict[bytes, bytes]]:
        pipeline = self._redis.pipeline(transaction=False)
        for key in keys:
            pipeline.hgetall(key)
        with reaching_redis():
            return await pipeline.execute()

    def _bucket(self, surface: str, width: int, start: int) -> str:
        return self._key(surface, str(width), str(start))

    def _key(self, surface: str, *parts: str) -> str:
        return self._keys.expiring(f"canary-{surface}", *parts)


def _starts(width: int, since: float, until: float) -> range:
    return range(int(since // width * width), int(until) + 1, width)
