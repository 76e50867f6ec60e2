"""Builds the routes of jobs."""

from fastapi import APIRouter

from turnkeep.bootstrap.engine import Engine
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.streams import Streams


def job_routers(engine: Engine, streams: Streams, auth: Authenticator) -> list[APIRouter]:
    return []
