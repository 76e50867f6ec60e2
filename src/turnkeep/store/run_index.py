"""Finding runs without knowing whose they are."""

import asyncio
from collections.abc import AsyncIterator, Collection
from typing import NamedTuple

from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.runs import RunRef
from turnkeep.store.database import Database
from turnkeep.store.keys import SHARDS, escape, ref_of, shard_of

FIRST_PAGE = 8
LARGEST_PAGE = 256
SCAN_STEP = 2000


class Place(NamedTuple):
    """A run's position in the order of arrival."""

    at: int
    name: bytes


class RunIndex:
    def __init__(self, database: Database) -> None:
        self._call = database.bulk.call
        self._keys = database.keys

    async def newest(
        self, surfaces: Collection[str], *, before: Place | None, chat_user: str | None, unsettled: bool
    ) -> AsyncIterator[list[Place]]:
        """Batches of runs, newest first, each read when it is needed.

        `chat_user` leaves out the shards that cannot hold that user's turns. `unsettled` keeps only runs that still
        have a deadline, however old, at a cost that depends on how many those are.
        """
        shards = [
            (shard, surface)
            for surface in surfaces
            for shard in ([shard_of(chat_user)] if chat_user and surface == CHAT else range(SHARDS))
        ]
        if unsettled:
            found = await asyncio.gather(*(self._unsettled(*shard) for shard in shards))
            yield sorted((place for page in found for place in page if not before or place < before), reverse=True)
            return
        size = FIRST_PAGE
        while True:
            pages = await asyncio.gather(*(self._page(self._keys.recent(*shard), before, size) for shard in shards))
            # Below the end of a full page, that index may hold runs that have not been read yet.
            before = max((page[-1] for page in pages if len(page) == size), default=None)
            yield sorted((place for page in pages for place in page if not before or place >= before), reverse=True)
            if before is None:
                return
            size = min(size * 2, LARGEST_PAGE)

    async def with_id(self, surfaces: Collection[str], run_id: str, *, most: int) -> list[RunRef]:
        """Nothing is indexed by the id alone, so Redis walks the indexes, in short steps."""
        pattern = f"*/{escape(run_id)}"  # escaping leaves no wildcard
        found: set[bytes] = set()
        for index in (self._keys.recent(shard, surface) for surface in surfaces for shard in range(SHARDS)):
            async for flat in self._scan("ZSCAN", index, pattern=pattern):
                found.update(flat[::2])
                if len(found) >= most:
                    return [ref_of(name) for name in sorted(found)[:most]]
        return [ref_of(name) for name in sorted(found)]

    async def surfaces(self) -> list[str]:
        """Those that have runs. This walks every key, so ask the live gateways first."""
        pattern = f"turnkeep:{self._keys.deployment}:{{*}}:recent:*"
        keys = {key.decode() async for page in self._scan("SCAN", pattern=pattern) for key in page}
        names = {key.rpartition(":")[2] for key in keys}
        return sorted(name for name in names if any(self._keys.recent(n, name) in keys for n in range(SHARDS)))

    async def _scan(self, *command: str, pattern: str) -> AsyncIterator[list[bytes]]:
        cursor = None
        while cursor != b"0":
            cursor, page = await self._call(*command, cursor or 0, "MATCH", pattern, "COUNT", SCAN_STEP)
            yield page

    async def _page(self, index: str, before: Place | None, size: int) -> list[Place]:
        below = f"({before.at}" if before else "+inf"
        older = _places(await self._call("ZREVRANGEBYSCORE", index, below, "-inf", "WITHSCORES", "LIMIT", 0, size))
        if before is None:
            return older
        tied = _places(await self._call("ZREVRANGEBYSCORE", index, before.at, before.at, "WITHSCORES"))
        return [*(place for place in tied if place < before), *older][:size]

    async def _unsettled(self, shard: int, surface: str) -> list[Place]:
        indexes = (self._keys.deadlines(shard), self._keys.recent(shard, surface))
        return _places(await self._call("ZINTER", 2, *indexes, "WEIGHTS", 0, 1, "WITHSCORES"))


def _places(flat: list[bytes]) -> list[Place]:
    return [Place(int(float(score)), name) for name, score in zip(flat[::2], flat[1::2], strict=True)]
