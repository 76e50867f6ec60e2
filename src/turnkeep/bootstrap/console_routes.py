"""Builds the routes of the console."""

from fastapi import APIRouter

from turnkeep.bootstrap.engine import Engine
from turnkeep.bootstrap.workflow_links import workflow_links
from turnkeep.contracts.dispatch import CHAT
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.console import console_router
from turnkeep.gateway.operator_runs import operator_runs_router
from turnkeep.gateway.streams import Streams


def console_routers(engine: Engine, streams: Streams, auth: Authenticator) -> list[APIRouter]:
    parts = engine.parts
    link = workflow_links(parts.settings.core.deployment)
    return [
        console_router(auth, parts.temporal),
        operator_runs_router(auth, [CHAT, *parts.app.jobs], parts.store, engine.ender, link),
    ]
