"""Liveness, readiness and the smoke check."""

import time

from fastapi import APIRouter, Request, Response

from turnkeep.contracts import frames
from turnkeep.contracts.errors import Refusal, StoreUnavailable
from turnkeep.dispatch.smoke import start_smoke
from turnkeep.dispatch.temporal import Temporal
from turnkeep.flags import Resolver
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.errors import json_response
from turnkeep.gateway.streams import Streams
from turnkeep.runs.ending import Ender
from turnkeep.runs.reader import Reader
from turnkeep.runs.runner import Runner
from turnkeep.store.opened import Store


def health_router(store: Store, runner: Runner, temporal: Temporal) -> APIRouter:
    router = APIRouter(tags=["health"])

    @router.get("/healthz")
    async def alive() -> Response:
        """The process is up."""
        return json_response({"status": "ok"})

    @router.get("/readyz")
    async def ready() -> Response:
        """Whether to send traffic here. Temporal is only reported: without it, the inline path still serves."""
        try:
            has_redis = bool(await store.database.pipe.call("PING"))
        except StoreUnavailable:
            has_redis = False
        is_ready = has_redis and not runner.draining
        state = {"ready": is_ready, "draining": runner.draining, "redis": has_redis, "temporal": temporal.answered_last}
        return json_response(state, 200 if is_ready else 503)

    return router


def smoke_router(
    store: Store, ender: Ender, temporal: Temporal, streams: Streams, auth: Authenticator, resolver: Resolver
) -> APIRouter:
    router = APIRouter(tags=["health"])

    async def workflow_smoke(request: Request, stream: bool = False) -> Response:
        """Run a workflow that calls no model. With `stream=1`, answer with its frames."""
        caller = await auth.caller(request)
        if not (caller.internal or resolver.is_internal(caller.user_id or "")):
            raise Refusal("forbidden", "This route is for the internal token and for internal users.")
        began = time.monotonic()
        record = await start_smoke(store, temporal)
        if stream:
            return await streams.respond(record, just_claimed=True)
        reader, seen = Reader(store, ender, record.ref), b""
        try:
            await reader.open()
            while not reader.finished:
                seen += await reader.read()
        finally:
            reader.close()
        for frame in frames.decode(seen):
            if frame.event == "error":
                raise Refusal(frame.data["code"], frame.data["message"], retryable=True)
        duration_ms = round((time.monotonic() - began) * 1000)
        return json_response({"ok": True, "workflow_run_id": record.workflow_run_id, "duration_ms": duration_ms})

    for method in ("GET", "POST"):
        router.add_api_route("/api/internal/workflow-smoke", workflow_smoke, methods=[method])
    return router
