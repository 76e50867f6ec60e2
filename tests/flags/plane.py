"""A whole control plane in the test's process."""

import os
from contextlib import AsyncExitStack

import httpx2
import pytest
from fastapi import FastAPI

from tests.support.environment import OPERATOR_TOKEN
from turnkeep.bootstrap.control import open_control
from turnkeep.bootstrap.settings.core import CoreSettings
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.errors import handle_errors


class Plane:
    def __init__(self, control, stack, deployment):
        self.deployment = deployment
        self.emit = control.telemetry.emit
        self.resolver = control.resolver
        self.close = stack.aclose
        app = FastAPI()
        for router in control.routers:
            app.include_router(router)
        handle_errors(app)
        self.api = httpx2.AsyncClient(
            transport=httpx2.ASGITransport(app),
            base_url="http://gateway/api/operator",
            headers={"Authorization": f"Bearer {OPERATOR_TOKEN}"},
        )

    async def decide(self, user_id, surface="chat"):
        decision = await self.resolver.decide(surface, user_id)
        return decision.path, decision.source

    async def get(self, path, **params):
        return (await self.api.get(path, params=params)).raise_for_status().json()

    async def alerts(self):
        return [(alert["kind"], alert["surface"]) for alert in (await self.get("/alerts"))["alerts"]]


@pytest.fixture
async def open_plane(redis_url, deployment, monkeypatch):
    """Keyword arguments are environment variables."""
    stacks = []

    async def temporal_is_up():
        return True

    async def open_one(role="gateway", **env):
        stacks.append(stack := AsyncExitStack())
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {"REDIS_URL": redis_url, "TURNKEEP_DEPLOYMENT": deployment, **env})
            opening = open_control(
                core=CoreSettings(),
                surfaces=["chat", "radar"],
                role=role,
                auth=Authenticator(operator_token=OPERATOR_TOKEN),
                temporal_is_up=temporal_is_up,
            )
            return Plane(await stack.enter_async_context(opening), stack, deployment)

    yield open_one
    for stack in stacks:
        await stack.aclose()
