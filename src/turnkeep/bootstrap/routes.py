"""Builds the gateway's API and its sweeper."""

from fastapi import FastAPI

from turnkeep.bootstrap.client_routes import client_routers
from turnkeep.bootstrap.console_routes import console_routers
from turnkeep.bootstrap.engine import Engine
from turnkeep.bootstrap.job_routes import job_routers
from turnkeep.contracts.dispatch import CHAT
from turnkeep.dispatch.lane import Lane
from turnkeep.gateway.api import create_api
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.chat import chat_router
from turnkeep.gateway.conversations import conversations_router
from turnkeep.gateway.health import health_router, smoke_router
from turnkeep.gateway.streams import Streams
from turnkeep.sweeper import Patience, Sweeper


def build_api(engine: Engine, streams: Streams, auth: Authenticator) -> FastAPI:
    parts = engine.parts
    routers = [
        chat_router(engine.chat, streams, auth),
        conversations_router(engine.chat, auth),
        health_router(parts.store, engine.runner, parts.temporal),
        smoke_router(parts.store, engine.ender, parts.temporal, streams, auth, parts.control.resolver),
        *job_routers(engine, streams, auth),
        *client_routers(engine, streams, auth),
        *console_routers(engine, streams, auth),
        *parts.control.routers,
    ]
    return create_api(routers, cors_origins=parts.settings.gateway.cors_origins)


def build_sweeper(engine: Engine) -> Sweeper:
    parts, limits = engine.parts, engine.parts.settings.runs
    lanes: dict[str, Lane] = {name: intake.lane for name, intake in engine.jobs.items()}
    return Sweeper(
        runs=parts.store.runs,
        ender=engine.ender,
        outbox=engine.outbox,
        temporal=parts.temporal,
        chat=engine.chat.lane,
        lanes=lanes | {CHAT: engine.chat.lane},
        telemetry=parts.control.telemetry,
        patience=Patience(limits.no_worker_seconds, limits.orphan_seconds),
    )
