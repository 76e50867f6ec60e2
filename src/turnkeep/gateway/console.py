"""The console's page, which is public and holds no data, and the one reading that only it asks for."""

from fastapi import APIRouter

from turnkeep.contracts.jsonio import Json
from turnkeep.dispatch.temporal import Temporal
from turnkeep.gateway.assets import assets_router
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.operator import guarded


def console_router(auth: Authenticator, temporal: Temporal) -> APIRouter:
    probes = guarded(auth, "/api/operator")

    @probes.get("/temporal")
    async def probe_temporal() -> Json:
        """Whether Temporal answers this gateway now."""
        return {"reachable": await temporal.is_up()}

    router = APIRouter()
    router.include_router(assets_router("console", page="/console"))
    router.include_router(probes)
    return router
