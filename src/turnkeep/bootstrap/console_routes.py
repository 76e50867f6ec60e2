"""Builds the routes of the console."""

from fastapi import APIRouter

from turnkeep.bootstrap.engine import Engine
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.streams import Streams


def console_routers(engine: Engine, streams: Streams, auth: Authenticator) -> list[APIRouter]:
    return []
