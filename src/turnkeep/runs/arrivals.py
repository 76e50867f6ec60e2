"""Runs that this process has just claimed and expects to execute itself.

Their input need not be read back from Redis, and their first model request can be on its way while the workflow
starts. Nothing of that request is shown or acted on until the loop, holding the fence, reads it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

from turnkeep.agent import HeadStart, Models, Turn, begin_early
from turnkeep.contracts.runs import Ticket
from turnkeep.store.relay import Relay

PATIENCE_SECONDS = 5

LoadTurn = Callable[[], Awaitable[Turn]]


class Arrival:
    def __init__(self, load: LoadTurn, models: Models | None, cleanup: ExitStack) -> None:
        self.head_start: HeadStart | None = None
        self.turn = asyncio.create_task(self._prepare(load, models))
        self.cleanup = cleanup

    async def _prepare(self, load: LoadTurn, models: Models | None) -> Turn | None:
        try:
            turn = await load()
            self.head_start = begin_early(turn, models) if models else None
        except Exception:
            return None  # the executor loads the turn again, and deals with the fault
        return turn

    def close(self) -> None:
        self.turn.cancel()
        if self.head_start:
            self.head_start.discard()
        self.cleanup.close()


class Arrivals:
    def __init__(self, models: Models, relay: Relay) -> None:
        self._models = models
        self._relay = relay
        self._expected: dict[str, tuple[Arrival, asyncio.TimerHandle]] = {}

    def __len__(self) -> int:
        return len(self._expected)

    def __contains__(self, ticket: Ticket) -> bool:
        return ticket.token in self._expected

    def expect(self, ticket: Ticket, load: LoadTurn, *, head_start: bool) -> None:
        cleanup = ExitStack()
        cleanup.enter_context(self._relay.written_here(ticket.ref))
        expiry = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self.forget, ticket)
        self._expected[ticket.token] = Arrival(load, self._models if head_start else None, cleanup), expiry

    def collect(self, ticket: Ticket) -> Arrival | None:
        """The caller closes it."""
        if expected := self._expected.pop(ticket.token, None):
            arrival, expiry = expected
            expiry.cancel()
            return arrival
        return None

    def forget(self, ticket: Ticket) -> None:
        if arrival := self.collect(ticket):
            arrival.close()
