"""Builds the routes of clients: the AI SDK's protocol and the chat page."""

from fastapi import APIRouter

from turnkeep.bootstrap.engine import Engine
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.streams import Streams


def client_routers(engine: Engine, streams: Streams, auth: Authenticator) -> list[APIRouter]:
    return []
