"""Builds the routes of clients: the AI SDK's protocol and the chat page."""

from fastapi import APIRouter

from turnkeep.bootstrap.engine import Engine
from turnkeep.gateway.ai_sdk.routes import ai_sdk_router
from turnkeep.gateway.assets import assets_router
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.streams import Streams


def client_routers(engine: Engine, streams: Streams, auth: Authenticator) -> list[APIRouter]:
    routers = [ai_sdk_router(engine.chat, streams, auth)]
    if engine.parts.settings.gateway.chat_page:
        routers += [assets_router("chat", page="/"), assets_router("vendor")]
    return routers
