"""The results of a job that have not reached its callback."""

import time
from collections.abc import AsyncIterator

from turnkeep.contracts.runs import RunRef
from turnkeep.store.database import DAY, Database
from turnkeep.store.keys import member, ref_of

KEEP_SECONDS = 30 * DAY
PAGE = 200


class Undelivered:
    def __init__(self, database: Database, job: str) -> None:
        self._pipe = database.pipe
        self._key = database.keys.kept(f"job-{job}", "undelivered")

    async def add(self, ref: RunRef) -> None:
        now = time.time()
        await self._pipe.call("ZADD", self._key, now, member(ref))
        await self._pipe.call("ZREMRANGEBYSCORE", self._key, 0, now - KEEP_SECONDS)

    async def remove(self, ref: RunRef) -> None:
        await self._pipe.call("ZREM", self._key, member(ref))

    async def pages(self) -> AsyncIterator[list[RunRef]]:
        """Those that failed last come first."""
        names = await self._pipe.call("ZREVRANGE", self._key, 0, -1)
        for start in range(0, len(names), PAGE):
            yield [ref_of(name) for name in names[start : start + PAGE]]
