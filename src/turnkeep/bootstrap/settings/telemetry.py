"""Where logs, metrics, errors, alerts and traces go."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, HttpUrl, field_validator

from turnkeep.bootstrap.settings.base import SettingsGroup


def _level_name(typed: str) -> str:
    return "WARNING" if typed.upper() == "WARN" else typed.upper()


class TelemetrySettings(SettingsGroup):
    log_level: Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR"], BeforeValidator(_level_name)] = "INFO"
    """`debug`, `info`, `warning` or `error`."""
    sentry_dsn: HttpUrl | None = Field(None, validation_alias="SENTRY_DSN", repr=False)
    """Where errors that need action go. Unset, no connection is made."""
    slack_webhook_url: HttpUrl | None = Field(None, validation_alias="SLACK_WEBHOOK_URL", repr=False)
    """Where alerts go. Unset, they are only logged and shown in the console."""
    otlp_endpoint: HttpUrl | None = Field(None, validation_alias="OTEL_EXPORTER_OTLP_ENDPOINT", repr=False)
    """An OpenTelemetry collector's HTTP address. Setting it turns traces on."""
    otlp_traces_endpoint: HttpUrl | None = Field(
        None, validation_alias="OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", repr=False
    )
    """The same, as the full URL for traces."""
    service_name: str = Field("turnkeep", validation_alias="OTEL_SERVICE_NAME")
    """The service's name in traces."""
    metrics_port: int | None = Field(None, ge=1, le=65535)
    """Where `turnkeep worker` serves `/metrics`, behind the operator token. A gateway uses its own port."""
    metrics_host: str = "127.0.0.1"
    """The address that the metrics port listens on. In a container, `0.0.0.0`."""

    @field_validator("sentry_dsn")
    @classmethod
    def _names_a_project(cls, dsn: HttpUrl | None) -> HttpUrl | None:
        if dsn and not (dsn.username and (dsn.path or "").rpartition("/")[2].isdigit()):
            raise ValueError("must look like https://key@host/123, as Sentry shows it")
        return dsn
