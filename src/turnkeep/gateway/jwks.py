"""An identity provider's signing keys, cached so that a request rarely waits for them."""

import asyncio
import math
import time
from contextlib import suppress

import structlog
from jwt import PyJWK, PyJWKClient

from turnkeep.contracts.errors import Refusal

log = structlog.get_logger()


class SigningKeys:
    """One fetch at a time, and at most one per `cooldown`, however many unknown key ids arrive.

    Keys older than `fresh_for` are refreshed behind the request. While the provider is down they serve until
    `usable_for`, which bounds how long a withdrawn key can be trusted.
    """

    def __init__(
        self, url: str, *, timeout: float = 3, cooldown: float = 5, fresh_for: float = 300, usable_for: float = 3600
    ) -> None:
        self._client = PyJWKClient(url, cache_jwk_set=False, timeout=timeout, headers={"User-Agent": "turnkeep"})
        self._timeout = timeout
        self._cooldown = cooldown
        self._fresh_for = fresh_for
        self._usable_for = usable_for
        self._keys: dict[str | None, PyJWK] = {}
        self._fetched_at = self._tried_at = -math.inf
        self._fetch: asyncio.Task[None] | None = None

    async def get(self, key_id: str | None) -> PyJWK | None:
        """None when the provider has no such key."""
        age = time.monotonic() - self._fetched_at
        if age < self._usable_for and (key := self._keys.get(key_id)):
            if age > self._fresh_for:
                self._refresh()
            return key
        if fetch := self._refresh():
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(fetch), self._tried_at + self._timeout - time.monotonic())
        if self._fetched_at < self._tried_at:
            raise Refusal(
                "auth_unavailable", "The identity provider's keys cannot be fetched.", retry_after=self._cooldown
            )
        return self._keys.get(key_id)

    def _refresh(self) -> asyncio.Task[None] | None:
        if self._fetch is None and time.monotonic() - self._tried_at >= self._cooldown:
            self._tried_at = time.monotonic()
            self._fetch = asyncio.create_task(self._load())
        return self._fetch

    async def _load(self) -> None:
        try:
            key_set = await asyncio.to_thread(self._client.get_jwk_set)
        except Exception as error:
            log.warning("jwks_fetch_failed", error_class=type(error).__name__)
        else:
            keys = [key for key in key_set.keys if key.public_key_use in ("sig", None)]
            self._keys = {key.key_id: key for key in keys}
            if len(keys) == 1:
                self._keys[None] = keys[0]  # A provider with one key need not name it in its tokens.
            self._fetched_at = time.monotonic()
        finally:
            self._fetch = None
