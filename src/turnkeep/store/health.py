"""What Redis says about its memory and persistence."""

from dataclasses import dataclass

from redis.exceptions import ResponseError

from turnkeep.store.database import Database


@dataclass(frozen=True, slots=True)
class Memory:
    used: int
    limit: int
    """0 when there is none, or Redis does not say."""
    eviction_policy: str | None

    @property
    def evicts(self) -> bool:
        return self.limit > 0 and self.eviction_policy not in (None, "noeviction")


@dataclass(frozen=True, slots=True)
class Persistence:
    """A field is `None` when Redis does not say, as on many hosted services."""

    append_only: bool | None
    fsync: str | None


class Health:
    def __init__(self, database: Database) -> None:
        self._pipe = database.pipe

    async def memory(self) -> Memory:
        info = await self._info("memory")
        return Memory(int(info.get("used_memory", 0)), int(info.get("maxmemory", 0)), info.get("maxmemory_policy"))

    async def persistence(self) -> Persistence:
        enabled = (await self._info("persistence")).get("aof_enabled")
        try:
            setting = await self._pipe.call("CONFIG", "GET", "appendfsync")
        except ResponseError:
            setting = None
        return Persistence(None if enabled is None else enabled == "1", setting[1].decode() if setting else None)

    async def _info(self, section: str) -> dict[str, str]:
        try:
            text = (await self._pipe.call("INFO", section)).decode()
        except ResponseError:
            return {}
        return dict(line.split(":", 1) for line in text.splitlines() if ":" in line)
