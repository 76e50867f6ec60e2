"""The gateway's own settings."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from turnkeep.bootstrap.settings.base import SettingsGroup


def _origins(typed: object) -> object:
    if not isinstance(typed, str):
        return typed
    origins = [origin.strip("[]\"'").rstrip("/").lower() for origin in typed.replace(",", " ").split()]
    for origin in origins:
        parts = urlsplit(origin)
        if not (parts.scheme and parts.netloc) or parts.path or "*" in origin:
            raise ValueError("list whole origins, such as https://app.example.com, with no path or wildcard")
    return origins


class GatewaySettings(SettingsGroup):
    cors_origins: Annotated[tuple[str, ...], BeforeValidator(_origins)] = ()
    """Origins whose pages may call the gateway, comma-separated."""
    max_readers: int = Field(20_000, ge=1)
    """Streams that one gateway keeps open. Past it, new ones get 503."""
    user_readers: int = Field(5000, ge=1)
    """Streams that one user may have open on one gateway. Past it, new ones get 429."""
    chat_page: bool = False
    """Serve a chat page at `/`. `turnkeep dev` turns it on."""
