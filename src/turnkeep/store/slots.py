"""A job's fleet-wide cap on analyses."""

from dataclasses import dataclass
from typing import Literal

from turnkeep.contracts.runs import Ticket
from turnkeep.store import scripts
from turnkeep.store.database import Database
from turnkeep.store.keys import escape, member, ref_of

CHECK_MS = 5000
CHECKS_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class SlotState:
    holding: bool
    """Whether the job that asked has a slot."""
    granted: list[Ticket]
    """Jobs that have just got one, and must be told."""
    running: int
    queued: int
    paused: bool


class Slots:
    def __init__(self, database: Database, job: str, cap: int) -> None:
        self._pipe = database.pipe
        self.cap = cap
        self._keys = [
            database.keys.kept(f"job-{job}", name) for name in ("holders", "users", "queue", "places", "state")
        ]

    async def ask(self, ticket: Ticket, user_id: str, *, busy: bool = False) -> SlotState:
        """Join the queue. Asking again keeps the place or the slot, but in a pause only a `busy` job keeps its slot."""
        return await self._run("keep" if busy else "ask", _name(ticket), escape(user_id))

    async def leave(self, ticket: Ticket) -> SlotState:
        return await self._run("leave", _name(ticket))

    async def fill(self) -> SlotState:
        """Hand out free slots, as after a pause or a raised cap."""
        return await self._run("fill")

    async def look(self) -> SlotState:
        return await self._run("fill", cap=0)

    async def set_paused(self, paused: bool) -> None:
        state = self._keys[-1]
        await (self._pipe.call("HSET", state, "paused", 1) if paused else self._pipe.call("HDEL", state, "paused"))

    async def holders_to_check(self) -> list[Ticket]:
        _, names = await self._pipe.run(scripts.DUE, self._keys[:1], CHECKS_AT_ONCE, CHECK_MS)
        return [_ticket(name) for name in names]

    async def put_off_check(self, holder: Ticket, ms: int) -> None:
        await self._pipe.call("ZADD", self._keys[0], "XX", "INCR", ms, _name(holder))

    async def _run(
        self, action: Literal["ask", "keep", "leave", "fill"], job: str = "", user: str = "", cap: int | None = None
    ) -> SlotState:
        arguments = (action, job, user, self.cap if cap is None else cap, CHECK_MS)
        holding, granted, running, queued, paused = await self._pipe.run(scripts.SLOTS, self._keys, *arguments)
        return SlotState(bool(holding), [_ticket(name) for name in granted], running, queued, bool(paused))


def _name(ticket: Ticket) -> str:
    """With the token, so that tidying up after one claim cannot take the slot of the next."""
    return f"{member(ticket.ref)}/{ticket.token}"


def _ticket(name: bytes) -> Ticket:
    run, _, token = name.rpartition(b"/")
    return Ticket(ref_of(run), token.decode())
