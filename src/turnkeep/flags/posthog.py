"""PostHog's answers, cached so that most requests never wait for one."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING

import structlog

from turnkeep.flags.rules import flag_key

if TYPE_CHECKING:
    from posthog import AsyncPosthog

TIMEOUT_SECONDS = 0.3
CACHE_SECONDS = 60
CACHE_ENTRIES = 5000

log = structlog.get_logger()


class PosthogFlags:
    def __init__(
        self,
        client: "AsyncPosthog",
        *,
        timeout: float = TIMEOUT_SECONDS,
        entries: int = CACHE_ENTRIES,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._client = client
        self._timeout = timeout
        self._entries = entries
        self._clock = clock
        # All entries live equally long, so the oldest is also the first to expire.
        self._cache: OrderedDict[tuple[str, str], tuple[float, bool | None]] = OrderedDict()
        self._asking: dict[tuple[str, str], asyncio.Task[bool | None]] = {}

    async def answer(self, surface: str, user_id: str) -> bool | None:
        """None when the flag is missing or multivariate, or PostHog fails or is slow."""
        key = (surface, user_id)
        if (cached := self._cache.get(key)) and cached[0] > self._clock():
            return cached[1]
        if key not in self._asking:
            self._asking[key] = asyncio.create_task(self._ask(surface, user_id))
        # One caller hanging up must not cancel the request that others wait for.
        return await asyncio.shield(self._asking[key])

    async def _ask(self, surface: str, user_id: str) -> bool | None:
        key, flag = (surface, user_id), flag_key(surface)
        try:
            async with asyncio.timeout(self._timeout):
                flags = await self._client.evaluate_flags(user_id, flag_keys=[flag])
            value = flags.get_flag(flag, send_feature_flag_events=False)
        except Exception as error:
            log.warning("posthog_flag_unavailable", surface=surface, error_class=type(error).__name__)
            value = None
        finally:
            del self._asking[key]
        answer = value if isinstance(value, bool) else None
        self._cache[key] = (self._clock() + CACHE_SECONDS, answer)
        self._cache.move_to_end(key)
        if len(self._cache) > self._entries:
            self._cache.popitem(last=False)
        return answer
