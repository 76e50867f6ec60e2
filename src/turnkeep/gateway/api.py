"""Puts the routes together."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from turnkeep.gateway.bodies import BodyLimits
from turnkeep.gateway.errors import ErrorBody, handle_errors

EXPOSED_HEADERS = ("X-Run-Id", "X-Dispatch-Path", "X-Dispatch-Source", "Retry-After")


def create_api(routers: Iterable[APIRouter], *, cors_origins: Sequence[str]) -> FastAPI:
    api = FastAPI(
        title="Turnkeep",
        version=version("turnkeep"),
        # The stock documentation pages load scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        # FastAPI's own would export exceptions' text, which can quote what a user wrote.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
        responses={"4XX": {"model": ErrorBody}, "5XX": {"model": ErrorBody}},
    )
    handle_errors(api)
    for router in routers:
        api.include_router(router)
    api.add_middleware(BodyLimits)
    if cors_origins:
        api.add_middleware(
            CORSMiddleware,
            allow_origins=cors_origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=EXPOSED_HEADERS,
        )
    return api
