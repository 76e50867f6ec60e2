"""Settings of jobs: those that all share, and each job's own."""

from pydantic import AnyHttpUrl, Field, SecretStr
from pydantic_settings import SettingsConfigDict

from turnkeep.bootstrap.settings.base import SettingsGroup


class SharedJobSettings(SettingsGroup):
    callback_url: AnyHttpUrl | None = None
    """Where results go for jobs that have no URL of their own."""
    callback_secret: SecretStr | None = None
    """The `whsec_` key that signs callbacks."""


class JobSettings(SettingsGroup):
    """Read with the job's name in each variable, as in `TURNKEEP_RADAR_CONCURRENCY`."""

    callback_url: AnyHttpUrl | None = None
    """Where the job's results go. With none, they are kept for the status route."""
    callback_token: SecretStr | None = None
    """A bearer token to send with its callbacks."""
    concurrency: int = Field(10, ge=1)
    """Analyses that may run at once, across the fleet."""
    jitter_seconds: float = Field(0, ge=0, le=86_400)
    """The longest random delay before an analysis on the workflow path."""
    inline_wait_seconds: float = Field(20, ge=0)
    """How long an inline delivery waits for a slot before it gets 503."""


def job_settings_group(job: str) -> type[JobSettings]:
    config = SettingsConfigDict(env_prefix=f"TURNKEEP_{job.upper().replace('-', '_')}_")
    return type("JobSettings", (JobSettings,), {"model_config": config, "__module__": __name__})
