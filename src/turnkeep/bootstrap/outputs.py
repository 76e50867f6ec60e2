"""Clients of the optional outputs. Each library is imported only when it is configured, and none can hang a stop."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from turnkeep.bootstrap.settings.core import CoreSettings
from turnkeep.bootstrap.settings.flags import FlagSettings
from turnkeep.bootstrap.settings.telemetry import TelemetrySettings
from turnkeep.contracts.errors import Refusal, SetupError

if TYPE_CHECKING:
    from posthog import AsyncPosthog
    from sentry_sdk import Client

    from turnkeep.gateway.auth import Authenticator

FAREWELL_SECONDS = 0.5
"""How long each output gets to send what it still holds."""


@asynccontextmanager
async def open_posthog(settings: FlagSettings) -> AsyncIterator["AsyncPosthog | None"]:
    if settings.posthog_api_key is None:
        yield None
        return
    from posthog import AsyncPosthog

    client = AsyncPosthog(
        settings.posthog_api_key.get_secret_value(),
        host=str(settings.posthog_host) if settings.posthog_host else None,
        feature_flags_request_max_retries=0,
    )
    try:
        yield client
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(client.shutdown(), FAREWELL_SECONDS)


@asynccontextmanager
async def open_sentry(settings: TelemetrySettings, core: CoreSettings) -> AsyncIterator["Client | None"]:
    if settings.sentry_dsn is None:
        yield None
        return
    from sentry_sdk import Client

    # A client of our own with no integrations: nothing collects requests or locals, and a host app's is untouched.
    client = Client(
        str(settings.sentry_dsn),
        environment=core.env,
        default_integrations=False,
        auto_enabling_integrations=False,
        auto_session_tracking=False,
        attach_stacktrace=False,
        send_client_reports=False,
    )
    try:
        yield client
    finally:
        await _abandon_if_slow(lambda: client.close(timeout=FAREWELL_SECONDS))


@asynccontextmanager
async def open_traces(settings: TelemetrySettings, core: CoreSettings) -> AsyncIterator[None]:
    if not (settings.otlp_endpoint or settings.otlp_traces_endpoint):
        yield
        return
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = trace.get_tracer_provider()
    # A host app may have installed a provider already, and a process can have only one.
    if not isinstance(provider, TracerProvider):
        resource = Resource.create({"service.name": settings.service_name, "deployment.environment.name": core.env})
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        await _abandon_if_slow(provider.force_flush)


@asynccontextmanager
async def serve_metrics(
    host: str, port: int, auth: "Authenticator", render: Callable[[], bytes]
) -> AsyncIterator[None]:
    """For a worker, which has no web server otherwise."""
    from aiohttp import web
    from starlette.requests import Request

    from turnkeep.gateway.operator import METRICS_TYPE

    async def metrics(request: web.Request) -> web.Response:
        try:
            auth.operator(Request({"type": "http", "headers": [(k.lower(), v) for k, v in request.raw_headers]}))
        except Refusal as refusal:
            return web.Response(status=401, text=refusal.message, headers={"WWW-Authenticate": "Bearer"})
        return web.Response(body=render(), headers={"Content-Type": METRICS_TYPE})

    application = web.Application()
    application.router.add_get("/metrics", metrics)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise SetupError(f"TURNKEEP_METRICS_PORT: cannot listen on {host}:{port} ({error.strerror}).") from None
        yield
    finally:
        await runner.cleanup()


async def _abandon_if_slow(blocking: Callable[[], object]) -> None:
    # Not the loop's executor, whose threads are waited for at exit.
    thread = threading.Thread(target=blocking, daemon=True)
    thread.start()
    deadline = time.monotonic() + FAREWELL_SECONDS
    while thread.is_alive() and time.monotonic() < deadline:
        await asyncio.sleep(0.01)
