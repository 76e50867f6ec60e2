"""The Lua scripts of overrides, alerts and the canary's counts."""

from pathlib import Path

from redis.asyncio import Redis
from redis.commands.core import AsyncScript

_FOLDER = Path(__file__).parent / "lua" / "control"


def load_script(redis: Redis, name: str) -> AsyncScript:
    return redis.register_script((_FOLDER / f"{name}.lua").read_text())
