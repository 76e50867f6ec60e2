"""Connects the command line straight to Redis. `turnkeep flags kill` waits for every import here."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from redis.asyncio import Redis

from turnkeep.store.connection import open_redis
from turnkeep.store.keys import Keys


@asynccontextmanager
async def open_deployment() -> AsyncIterator[tuple[Redis, Keys]]:
    redis, deployment = _plainly_configured() or _validated()
    async with redis:
        yield redis, Keys(deployment)


def _plainly_configured() -> tuple[Redis, str] | None:
    """Importing pydantic-settings would slow a kill, so values that need no cleaning skip it."""
    env = os.environ.get("TURNKEEP_ENV", "production")
    deployment = os.environ.get("TURNKEEP_DEPLOYMENT", env)
    if env in ("production", "preview", "staging", "development") and re.fullmatch(r"[a-z][a-z0-9-]{0,39}", deployment):
        with suppress(ValueError):
            return open_redis(os.environ.get("REDIS_URL", "").strip()), deployment
    return None


def _validated() -> tuple[Redis, str]:
    from turnkeep.bootstrap.settings import load
    from turnkeep.bootstrap.settings.core import CoreSettings

    [core] = load(CoreSettings)
    return open_redis(core.redis_url), core.deployment
