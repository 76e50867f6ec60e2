"""What the stores of one process share: keys, lifetimes and two connections."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from turnkeep.contracts import jsonio
from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.contracts.runs import RunRef
from turnkeep.store.keys import Keys, member
from turnkeep.store.pipe import Pipe
from turnkeep.store.scripts import Script

T = TypeVar("T")

DAY = 24 * 3600
BULK_BYTES = 256 * 1024
RETRY_SECONDS = 0.2


@dataclass(frozen=True, slots=True)
class Lifetimes:
    """In seconds."""

    frames: int = DAY
    run: int = 7 * DAY
    approval: int = DAY
    conversation: int | None = None

    @property
    def live_run(self) -> int:
        """Only a backstop: the sweeper ends a run long before this."""
        return self.approval + 30 * DAY


class Database:
    def __init__(self, url: str, deployment: str, lifetimes: Lifetimes | None = None) -> None:
        self.url = url
        self.keys = Keys(deployment)
        self.lifetimes = lifetimes or Lifetimes()
        self.pipe = Pipe(url)
        self.bulk = Pipe(url)
        """For large values, which would hold up live frames."""

    async def close(self) -> None:
        await self.pipe.close()
        await self.bulk.close()

    def steady_for(self) -> float:
        """Seconds since Redis last failed this process. Silence from other processes means little while it is low."""
        return asyncio.get_running_loop().time() - self.pipe.failed_at

    async def run_script(
        self, script: Script, ref: RunRef, *values: bytes, conversation: str | None = None, **options: Any
    ) -> Any:
        """Call a script that begins with `_run.lua`. Options that are `None` are left out."""
        keys: tuple[str, ...] = self.keys.run(ref)
        if conversation:
            keys += self.keys.conversation(ref.owner, conversation)
            options |= {"conversation": conversation, "conversation_ttl": self.lifetimes.conversation}
        given = {name: value for name, value in options.items() if value is not None}
        given |= {
            "member": member(ref),
            "run_id": ref.run_id,
            "signals": self.keys.signals,
            "live_ttl": self.lifetimes.live_run,
        }
        pipe = self.bulk if sum(map(len, values)) > BULK_BYTES else self.pipe
        return await pipe.run(script, keys, jsonio.dumps(given), *values)


async def persistently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Ride out an outage. The caller's own time-out or cancellation is the only limit."""
    while True:
        try:
            return await attempt()
        except StoreUnavailable:
            await asyncio.sleep(RETRY_SECONDS)
