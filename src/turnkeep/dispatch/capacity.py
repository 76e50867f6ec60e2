"""Whether there is room for a new run, in this process and in Redis."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.telemetry import Fault, Scope, Telemetry
from turnkeep.runs.runner import Runner
from turnkeep.store.claims import START_MS
from turnkeep.store.health import Health

MEASURE_SECONDS = 0.5
REPORT_EVERY = 60
COPIES = 3
"""While Redis takes in a value, it holds it in its input buffer and in the script too."""


def claim_unavailable(why: str) -> Refusal:
    return Refusal("claim_unavailable", f"The run could not be recorded: {why}.", retry_after=2)


class Capacity:
    def __init__(self, runner: Runner, health: Health, telemetry: Telemetry, full_percent: float) -> None:
        self._runner = runner
        self._health = health
        self._telemetry = telemetry
        self._share = full_percent / 100
        self._room = float("inf")
        self._full_readings = 0
        self._admitting = 0

    @contextmanager
    def admitting(self) -> Iterator[None]:
        self._admitting += 1
        try:
            yield
        finally:
            self._admitting -= 1

    async def wait_for_admissions(self) -> None:
        """Until the requests that were let in before a drain began have reached their executors."""
        with suppress(TimeoutError):
            async with asyncio.timeout(START_MS / 1000):
                while self._admitting or self._runner.arrivals:
                    await asyncio.sleep(0.01)

    def refusal(self, size: int, *, runs_here: bool) -> Refusal | None:
        """Why a new run of `size` bytes cannot be taken. A request for a run that exists is served regardless."""
        if self._runner.draining:
            return Refusal("draining", "This server is shutting down. Send the request again.", retry_after=1)
        if runs_here and self._runner.is_full:
            return Refusal("overloaded", "This server is running as many turns as it can.", retry_after=1)
        if size * COPIES >= self._room:
            return claim_unavailable("Redis is nearly full")
        # Counted at once, or a burst between two readings could fill what is kept free for the kill key.
        self._room -= size
        return None

    async def measure(self) -> None:
        memory = await self._health.memory()
        self._room = memory.limit * self._share - memory.used if memory.limit else float("inf")
        self._full_readings = self._full_readings + 1 if self._room <= 0 else 0
        if self._full_readings % REPORT_EVERY == 1:
            self._telemetry.emit(Fault(Scope("redis"), "redis_nearly_full"))
