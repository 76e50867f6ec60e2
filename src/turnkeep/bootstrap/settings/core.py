"""Which deployment this is, and where its Redis is."""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator
from redis.connection import parse_url

from turnkeep.bootstrap.settings.base import SettingsGroup
from turnkeep.contracts.dispatch import Environment


class CoreSettings(SettingsGroup):
    env: Annotated[Environment, BeforeValidator(str.lower)] = "production"
    """`production`, `preview`, `staging` or `development`."""
    deployment: str = Field(default_factory=lambda read: read.get("env", ""), pattern=r"^[A-Za-z0-9][\w.-]{0,39}$")
    """Scopes Redis keys, task queues and workflow ids. By default, the environment's name."""
    redis_url: str = Field("redis://127.0.0.1:6379", validation_alias="REDIS_URL", repr=False)
    """`redis://` or `rediss://`, with the password if there is one."""

    @field_validator("redis_url")
    @classmethod
    def _is_a_redis_url(cls, url: str) -> str:
        try:
            parse_url(url)  # type: ignore[no-untyped-call]
        except ValueError:
            raise ValueError("must look like redis://host:6379 or rediss://:password@host:6380") from None
        return url
