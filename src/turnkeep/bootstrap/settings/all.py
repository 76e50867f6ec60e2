"""Every setting that a serving process needs, read at once."""

from collections.abc import Iterable
from dataclasses import dataclass

from turnkeep.bootstrap import control
from turnkeep.bootstrap.settings import load
from turnkeep.bootstrap.settings.auth import AuthSettings
from turnkeep.bootstrap.settings.console import ConsoleSettings
from turnkeep.bootstrap.settings.core import CoreSettings
from turnkeep.bootstrap.settings.gateway import GatewaySettings
from turnkeep.bootstrap.settings.jobs import JobSettings, SharedJobSettings, job_settings_group
from turnkeep.bootstrap.settings.runs import RunSettings
from turnkeep.bootstrap.settings.telemetry import TelemetrySettings


@dataclass(frozen=True, slots=True)
class Settings:
    core: CoreSettings
    runs: RunSettings
    auth: AuthSettings
    gateway: GatewaySettings
    telemetry: TelemetrySettings
    shared_jobs: SharedJobSettings
    jobs: dict[str, JobSettings]


def load_settings(jobs: Iterable[str]) -> Settings:
    fixed = (CoreSettings, RunSettings, AuthSettings, GatewaySettings, TelemetrySettings, SharedJobSettings)
    per_job = {name: job_settings_group(name) for name in jobs}
    loaded = load(*fixed, *per_job.values(), *control.SETTINGS, ConsoleSettings)
    return Settings(*loaded[: len(fixed)], jobs=dict(zip(per_job, loaded[len(fixed) :], strict=False)))  # type: ignore[misc]
