"""The real service behind a real HTTP server, in the test's own event loop. Use `Cluster` when a process must die."""

import asyncio
import os
import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass
from unittest import mock

from tests.support.cluster import DEFAULTS
from turnkeep.bootstrap.process import http_server
from turnkeep.bootstrap.service import Service, open_service
from turnkeep.bootstrap.settings.all import load_settings


@dataclass
class Running:
    url: str
    service: Service
    records: list
    """The telemetry records that it has emitted."""

    def emitted(self, kind):
        return [record for record in self.records if isinstance(record, kind)]


@asynccontextmanager
async def run_service(app, env, *, worker=True):
    """`env` needs REDIS_URL, TEMPORAL_ADDRESS and TURNKEEP_DEPLOYMENT. A value of None unsets a variable."""
    env = DEFAULTS | {"TURNKEEP_DRAIN_SECONDS": 0} | env
    with (
        mock.patch.dict(os.environ, {name: str(value) for name, value in env.items() if value is not None}) as patched,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        for name in [name for name, value in env.items() if value is None]:
            patched.pop(name, None)
        settings = load_settings(app.jobs)
        async with open_service(app, settings, auth=settings.auth.authenticator(), has_worker=worker) as service:
            running = Running(f"http://127.0.0.1:{listener.getsockname()[1]}", service, [])
            _tap(service.engine.parts.control.telemetry, running.records)
            server = http_server(service.api)
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield running
            finally:
                await service.drain()
                server.should_exit = True
                await serving


def _tap(telemetry, records):
    emit = telemetry.emit

    def tapped(record):
        records.append(record)
        emit(record)

    telemetry.emit = tapped
