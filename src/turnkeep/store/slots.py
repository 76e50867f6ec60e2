"""A job's fleet-wide cap on analyses."""

from dataclasses import dataclass
from typing import Literal

from turnkeep.contracts.runs import RunRef
from turnkeep.store import scripts
from turnkeep.store.database import Database
from turnkeep.store.keys import escape, member, ref_of

CHECK_MS = 5000
CHECKS_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class SlotState:
    holding: bool
    """Whether the job that asked has a slot."""
    granted: list[RunRef]
    """Jobs that have just got one, and must be told."""
    running: int
    queued: int
    paused: bool


class Slots:
    def __init__(self, database: Database, job: str, cap: int) -> None:
        self._pipe = database.pipe
        self._cap = cap
        self._keys = [
            database.keys.kept(f"job-{job}", name) for name in ("holders", "users", "queue", "places", "state")
        ]

    async def ask(self, ref: RunRef, user_id: str) -> SlotState:
        """Join the queue. Asking again keeps the place or the slot."""
        return await self._run("ask", member(ref), escape(user_id))

    async def leave(self, ref: RunRef) -> SlotState:
        return await self._run("leave", member(ref))

    async def fill(self) -> SlotState:
        """Hand out free slots, as after a pause or a raised cap."""
        return await self._run("fill")

    async def look(self) -> SlotState:
        return await self._run("fill", cap=0)

    async def set_paused(self, paused: bool) -> None:
        state = self._keys[-1]
        await (self._pipe.call("HSET", state, "paused", 1) if paused else self._pipe.call("HDEL", state, "paused"))

    async def holders_to_check(self) -> list[RunRef]:
        _, names = await self._pipe.run(scripts.DUE, self._keys[:1], CHECKS_AT_ONCE, CHECK_MS)
        return [ref_of(name) for name in names]

    async def _run(
        self, action: Literal["ask", "leave", "fill"], job: str = "", user: str = "", cap: int | None = None
    ) -> SlotState:
        arguments = (action, job, user, self._cap if cap is None else cap, CHECK_MS)
        holding, granted, running, queued, paused = await self._pipe.run(scripts.SLOTS, self._keys, *arguments)
        return SlotState(bool(holding), [ref_of(name) for name in granted], running, queued, bool(paused))
