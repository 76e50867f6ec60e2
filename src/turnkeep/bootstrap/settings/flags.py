"""What the dispatch chain needs besides Redis."""

import os
import re
from typing import Annotated

from pydantic import BeforeValidator, Field, HttpUrl, SecretStr

from turnkeep.bootstrap.settings.base import SettingsGroup


def _listed(value: object) -> object:
    """Commas, semicolons or white space between ids, with or without quotes and brackets."""
    return re.findall(r"""[^\s,;"'\[\]]+""", value) if isinstance(value, str) else value


class FlagSettings(SettingsGroup):
    internal_users: Annotated[frozenset[str], BeforeValidator(_listed)] = frozenset()
    """Ids of your own people, comma-separated. They take the workflow path first, and may call the smoke route."""
    posthog_api_key: SecretStr | None = Field(None, validation_alias="POSTHOG_API_KEY")
    """Your PostHog project's key, for flags and events. Unset, no connection is made."""
    posthog_host: HttpUrl | None = Field(None, validation_alias="POSTHOG_HOST")
    """PostHog's address, when it is not the US cloud."""


def default_variable(surface: str) -> str:
    return f"WORKFLOW_DISPATCH_{surface.upper().replace('-', '_')}"


def deploy_default(surface: str) -> str:
    """Not a field: the surfaces depend on the app, and a bad value here must not stop a deploy."""
    return os.environ.get(default_variable(surface), "").strip()
