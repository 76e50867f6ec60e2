"""`turnkeep serve` and `turnkeep worker`: a service that owns its process."""

import asyncio
import gc
import resource
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog
import uvicorn
import uvloop
from fastapi import FastAPI

from turnkeep.app import App
from turnkeep.bootstrap.http_limits import BoundedHttp
from turnkeep.bootstrap.loading import load_app
from turnkeep.bootstrap.logs import configure_logs
from turnkeep.bootstrap.service import open_service
from turnkeep.bootstrap.settings.all import Settings, load_settings
from turnkeep.contracts.errors import SetupError

log = structlog.get_logger()

KEEP_ALIVE_SECONDS = 75
"""Longer than the usual load balancer's 60, so that it never reuses a connection that is being closed."""

UNACKNOWLEDGED_MS = 60_000
BACKLOG = 4096


def serve(app_path: str | None, *, host: str, port: int, worker: bool) -> None:
    app, settings = _prepare(app_path)
    settings.auth.require_a_way_in()
    with _bind(host, port) as listener:
        uvloop.run(_serve(app, settings, listener, worker))


def work(app_path: str | None) -> None:
    uvloop.run(_work(*_prepare(app_path)))


def _prepare(app_path: str | None) -> tuple[App, Settings]:
    app = load_app(app_path)
    settings = load_settings(app.jobs)
    configure_logs(settings.telemetry)
    # Each reader and each model call is a socket.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most if most > 0 else 65_536, most))
    return app, settings


def _bind(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Closing waits for unsent bytes, so a client that never reads would keep its socket for ever.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNACKNOWLEDGED_MS)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise SetupError(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from None
    return listener


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # it must keep answering while the service drains


def http_server(api: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        api,
        http=BoundedHttp,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=2,
    )
    return _Server(config)


def _stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def _settle_memory() -> None:
    """A full collection walks every imported object and stalls all streams, so those are put out of its reach."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000, 3, 3)


async def _serve(app: App, settings: Settings, listener: socket.socket, has_worker: bool) -> None:
    stop = _stop_signal()
    async with open_service(app, settings, auth=settings.auth.authenticator(), has_worker=has_worker) as service:
        server = http_server(service.api)
        _settle_memory()
        serving = asyncio.create_task(server.serve([listener]))
        serving.add_done_callback(lambda _: stop.set())
        log.info("gateway_started", port=listener.getsockname()[1], env=settings.core.env)
        await stop.wait()
        await service.drain()
        server.should_exit = True
        await serving


async def _work(app: App, settings: Settings) -> None:
    stop = _stop_signal()
    async with open_service(app, settings, auth=None, has_worker=True):
        _settle_memory()
        await stop.wait()
