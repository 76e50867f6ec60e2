"""Builds the routes of jobs."""

from fastapi import APIRouter

from turnkeep.bootstrap.engine import Engine
from turnkeep.bootstrap.settings.jobs import SharedJobSettings
from turnkeep.contracts.errors import SetupError
from turnkeep.dispatch.job_desk import JobDesk
from turnkeep.dispatch.schedules import Schedules
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.jobs import desk_router, intake_router
from turnkeep.gateway.qstash import QStash
from turnkeep.gateway.schedules import schedules_router
from turnkeep.gateway.streams import Streams


def job_routers(engine: Engine, streams: Streams, auth: Authenticator) -> list[APIRouter]:
    routers = []
    for intake in engine.jobs.values():
        job = intake.lane.steps.job
        routers += [
            intake_router(intake, _qstash(engine.parts.settings.shared_jobs), auth),
            desk_router(JobDesk(intake), auth),
            schedules_router(job, Schedules(job, engine.parts.temporal), auth),
        ]
    return routers


def _qstash(settings: SharedJobSettings) -> QStash | None:
    keys = [key.get_secret_value() for key in (settings.qstash_current_key, settings.qstash_next_key) if key]
    if not keys:
        return None
    if settings.public_url is None:
        raise SetupError(
            "QStash signs the URL that it calls. Set TURNKEEP_PUBLIC_URL, such as https://api.example.com."
        )
    return QStash(keys, settings.public_url)
