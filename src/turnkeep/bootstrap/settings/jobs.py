"""Settings of jobs: those that all share, and each job's own."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, AnyHttpUrl, Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import SettingsConfigDict

from turnkeep.bootstrap.settings.base import SettingsGroup

# The signing library skips characters that are not base64, so a mistyped key would sign, and never verify.
_WEBHOOK_SECRET = re.compile(r"whsec_(?:[A-Za-z0-9+/]{4}){5,}(?:[A-Za-z0-9+/]{2,3}={0,2})?")


def _webhook_secret(secret: SecretStr) -> SecretStr:
    if not _WEBHOOK_SECRET.fullmatch(secret.get_secret_value()):
        raise ValueError('must be whsec_ and a base64 key. Make one with: echo "whsec_$(openssl rand -base64 32)"')
    return secret


def _bearer_token(token: SecretStr) -> SecretStr:
    bare = re.sub(r"(?i)^bearer\s+", "", token.get_secret_value())
    if not re.fullmatch(r"[!-~]+", bare):
        raise ValueError("must be ASCII with no spaces, because it goes in a header")
    return SecretStr(bare)


def _base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.netloc or parts.query or parts.fragment:
        raise ValueError("must look like https://api.example.com or https://example.com/agents")
    return url


class SharedJobSettings(SettingsGroup):
    callback_url: AnyHttpUrl | None = None
    """Where results go for jobs that have no URL of their own."""
    callback_secret: Annotated[SecretStr, AfterValidator(_webhook_secret)] | None = None
    """The `whsec_` key that signs callbacks."""
    public_url: Annotated[str, AfterValidator(_base_url)] | None = None
    """The gateway's URL as QStash calls it, with any path prefix that a proxy takes off."""
    qstash_current_key: SecretStr | None = Field(None, validation_alias="QSTASH_CURRENT_SIGNING_KEY")
    """Verifies deliveries to `/api/<job>/run`, which is closed without a key."""
    qstash_next_key: SecretStr | None = Field(None, validation_alias="QSTASH_NEXT_SIGNING_KEY")
    """Also accepted, so that the keys can be rolled."""


class JobSettings(SettingsGroup):
    """Read with the job's name in each variable, as in `TURNKEEP_RADAR_CONCURRENCY`."""

    callback_url: AnyHttpUrl | None = None
    """Where the job's results go. With none, they are kept for the status route."""
    callback_token: Annotated[SecretStr, AfterValidator(_bearer_token)] | None = None
    """A bearer token to send with its callbacks."""
    callback_aws_region: str | None = Field(None, pattern=r"^[a-z]+(-[a-z0-9]+)+$")
    """Sign its callbacks with AWS SigV4 for this region, with the credentials that boto3 finds."""
    callback_aws_service: str = "execute-api"
    """The service to sign for: `execute-api` for API Gateway, `lambda` for a function URL."""
    concurrency: int = Field(10, ge=1)
    """Analyses that may run at once, across the fleet."""
    jitter_seconds: float = Field(0, ge=0, le=86_400)
    """The longest random delay before an analysis on the workflow path."""
    inline_wait_seconds: float = Field(20, ge=0, le=3600)
    """How long an inline delivery waits for a slot before it gets 503."""

    @field_validator("callback_aws_region")
    @classmethod
    def _has_the_header_to_itself(cls, region: str | None, info: ValidationInfo) -> str | None:
        if region and info.data.get("callback_token"):
            raise ValueError("SigV4 and a callback token both need the Authorization header. Unset one")
        return region


def job_settings_group(job: str) -> type[JobSettings]:
    config = SettingsConfigDict(env_prefix=f"TURNKEEP_{job.upper().replace('-', '_')}_")
    return type("JobSettings", (JobSettings,), {"model_config": config, "__module__": __name__})
