"""A running gateway, worker or both, and how it stops."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog
from fastapi import FastAPI

from turnkeep.app import App
from turnkeep.bootstrap.chores import Chores
from turnkeep.bootstrap.engine import Engine, open_engine
from turnkeep.bootstrap.routes import build_api, build_sweeper
from turnkeep.bootstrap.settings.all import Settings
from turnkeep.bootstrap.workers import Workers
from turnkeep.contracts.tasks import Tasks
from turnkeep.dispatch.capacity import MEASURE_SECONDS
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.streams import Streams
from turnkeep.sweeper import SWEEP_SECONDS

log = structlog.get_logger()

WORKER_PATIENCE_SECONDS = 1
HANDOVER_SECONDS = 3
"""How long a worker whose runs have all stopped gets to tell Temporal."""


class Service:
    api: FastAPI
    """Only on a gateway."""

    def __init__(self, engine: Engine, auth: Authenticator | None, *, has_worker: bool) -> None:
        parts, gateway = engine.parts, engine.parts.settings.gateway
        self.engine = engine
        self._workers = Workers(engine) if has_worker else None
        self._loops = Tasks()
        self._sweeper = build_sweeper(engine)
        self._chores = Chores()
        self._chores.every(MEASURE_SECONDS, engine.capacity.measure)
        limits = {"limit": gateway.max_readers, "user_limit": gateway.user_readers}
        self.streams = Streams(parts.store, engine.ender, parts.control.telemetry, **limits)
        if auth:
            self.api = build_api(engine, self.streams, auth)
            self._chores.every(SWEEP_SECONDS, self._sweeper.sweep)
            for intake in engine.jobs.values():
                self._chores.every(SWEEP_SECONDS, intake.lane.steps.queue.check_holders)

    async def start(self) -> None:
        if self._workers:
            self._workers.start()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._workers.started.wait(), WORKER_PATIENCE_SECONDS)

    async def drain(self) -> None:
        """Take nothing new. Workflow turns move on at their next step, and inline turns get the grace period."""
        parts, runner = self.engine.parts, self.engine.runner
        if runner.draining:
            return
        runner.draining = True
        log.info("draining", runs=len(parts.work))
        self._loops.spawn(self._let_readers_go())
        await self.engine.capacity.wait_for_admissions()
        handover = self._loops.spawn(self._workers.stop_polling()) if self._workers else None
        await parts.work.wait(parts.settings.runs.drain_seconds)
        await parts.work.cancel()
        self.streams.let_go(everyone=True)
        if handover:
            await asyncio.wait([handover], timeout=HANDOVER_SECONDS)

    async def _let_readers_go(self) -> None:
        while True:
            self.streams.let_go()
            await asyncio.sleep(0.1)

    async def close(self) -> None:
        await self.drain()
        await self._chores.stop(self._sweeper.close, self._loops.cancel, timeout=HANDOVER_SECONDS)
        if self._workers:
            await self._workers.close()


@asynccontextmanager
async def open_service(
    app: App, settings: Settings, *, auth: Authenticator | None, has_worker: bool
) -> AsyncIterator[Service]:
    """With `auth` it is a gateway, and has an `api`."""
    async with open_engine(app, settings, auth=auth, has_worker=has_worker) as engine:
        service = Service(engine, auth, has_worker=has_worker)
        try:
            await service.start()
            yield service
        finally:
            await service.close()
