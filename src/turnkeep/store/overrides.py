"""The override key of each surface, with its audit trail and the state of its rollout.

A surface's other keys take the override key's name as their hash tag, so one script can change them together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from redis.asyncio import Redis
from redis.exceptions import ResponseError

from turnkeep.contracts.jsonio import Json, dumps, loads
from turnkeep.store.connection import reaching_redis
from turnkeep.store.control_scripts import load_script
from turnkeep.store.keys import Keys, override

AUDIT_LENGTH = 1000
VALUE_BYTES = 100
NOT_A_STRING = "(not a string)"
TOO_LONG = "…"


@dataclass(frozen=True, slots=True)
class AuditEntry:
    surface: str
    at: float
    actor: str
    action: str
    before: str | None
    after: str | None
    reason: str


@dataclass(frozen=True, slots=True)
class StoredRollout:
    document: Json | None
    version: int
    """Counts the changes to the document."""
    revision: int
    """Counts the writes to the override key."""
    owns_key: bool
    """The last write to the key was the rollout's own."""


class OverrideStore:
    def __init__(self, redis: Redis, keys: Keys) -> None:
        self._redis = redis
        self._keys = keys
        self._script = load_script(redis, "change_override")

    async def read(self, surfaces: Sequence[str]) -> dict[str, str | None]:
        # MGET would report a key of the wrong type as missing.
        pipeline = self._redis.pipeline(transaction=False)
        for surface in surfaces:
            pipeline.get(override(surface))
        with reaching_redis():
            replies = await pipeline.execute(raise_on_error=False)
        return dict(zip(surfaces, map(_value, replies), strict=True))

    async def last_good(self, surface: str) -> str | None:
        """The last valid value that any gateway saw."""
        with reaching_redis():
            [reading] = await self._redis.hmget(self._state(surface), ["good"])
        return _from_reading(reading)

    async def notice(self, surface: str) -> None:
        """Add any direct write to the audit trail."""
        await self._run(surface, {})

    async def notice_valid(self, surface: str, value: str | None) -> None:
        """The same, and remember `value` as the last good one if the key still holds it."""
        await self._run(surface, {}, valid=_to_reading(value))

    async def write(self, surface: str, value: str | None, *, actor: str, action: str, reason: str) -> None:
        """Set the key, or delete it when `value` is None."""
        await self._run(surface, {"reading": _to_reading(value), "actor": actor, "action": action, "reason": reason})

    async def rollout(self, surface: str) -> StoredRollout:
        fields = ["rollout", "version", "revision", "rollout_revision"]
        with reaching_redis():
            document, version, revision, own = await self._redis.hmget(self._state(surface), fields)
        return StoredRollout(loads(document or "null"), int(version or 0), int(revision or 0), revision == own)

    async def replace_rollout(
        self,
        surface: str,
        read: StoredRollout,
        document: Json,
        *,
        value: str | None,
        actor: str,
        action: str,
        reason: str,
    ) -> bool:
        """Store the document and set the key to any `value`, unless either has changed since `read`."""
        change = {"rollout": dumps(document).decode(), "version": read.version, "revision": read.revision}
        if value is not None:
            change["reading"] = _to_reading(value)
        return await self._run(surface, {**change, "actor": actor, "action": action, "reason": reason})

    async def history(self, surfaces: Sequence[str], limit: int) -> list[AuditEntry]:
        """Newest first."""
        pipeline = self._redis.pipeline(transaction=False)
        for surface in surfaces:
            pipeline.xrevrange(self._audit(surface), count=limit)
        with reaching_redis():
            trails = await pipeline.execute()
        entries = [
            AuditEntry(
                surface=surface,
                at=int(entry_id.partition(b"-")[0]) / 1000,
                actor=fields[b"actor"].decode(),
                action=fields[b"action"].decode(),
                before=_from_reading(fields[b"before"]),
                after=_from_reading(fields[b"after"]),
                reason=fields[b"reason"].decode(),
            )
            for surface, trail in zip(surfaces, trails, strict=True)
            for entry_id, fields in trail
        ]
        return sorted(entries, key=lambda entry: -entry.at)[:limit]

    async def _run(self, surface: str, change: Json, *, valid: str = "?") -> bool:
        keys = [override(surface), self._state(surface), self._audit(surface)]
        with reaching_redis():
            return bool(await self._script(keys, [dumps(change), AUDIT_LENGTH, valid]))

    def _state(self, surface: str) -> str:
        return self._keys.kept(override(surface), "state")

    def _audit(self, surface: str) -> str:
        return self._keys.kept(override(surface), "audit")


def _value(reply: bytes | Exception | None) -> str | None:
    if isinstance(reply, ResponseError) and "WRONGTYPE" in str(reply):
        return NOT_A_STRING
    if isinstance(reply, Exception):
        with reaching_redis():
            raise reply
    if reply is None:
        return None
    return reply[:VALUE_BYTES].decode(errors="replace") + (TOO_LONG if len(reply) > VALUE_BYTES else "")


def _to_reading(value: str | None) -> str:
    return "" if value is None else f"={value}"


def _from_reading(reading: bytes | str | None) -> str | None:
    text = reading.decode(errors="replace") if isinstance(reading, bytes) else reading
    return NOT_A_STRING if text == "!" else text[1:] if text else None
