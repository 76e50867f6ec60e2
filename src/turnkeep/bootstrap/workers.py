"""Temporal workers, started whenever Temporal can be reached."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

import structlog
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from turnkeep.activities.chat import ChatActivities
from turnkeep.activities.slices import Slices
from turnkeep.bootstrap.engine import Engine
from turnkeep.bootstrap.job_worker import job_worker_options
from turnkeep.contracts.tasks import Tasks
from turnkeep.dispatch.temporal import Queue, TemporalUnreachable, task_queue
from turnkeep.workflows import ChatWorkflow, SmokeWorkflow

log = structlog.get_logger()

RECONNECT_SECONDS = 1


class Workers:
    def __init__(self, engine: Engine) -> None:
        parts = engine.parts
        self.started = asyncio.Event()
        self._engine = engine
        self._temporal = parts.temporal
        self._limits = parts.settings.runs
        self._slices = Slices(engine.runner, engine.ender, parts.temporal, parts.background)
        self._running: dict[Queue, Worker] = {}
        self._tasks = Tasks()

    def start(self) -> None:
        self._tasks.spawn(self._keep_running("chat"))
        if self._engine.jobs:
            self._tasks.spawn(self._keep_running("jobs"))

    async def stop_polling(self) -> None:
        """Returns once their activities have returned."""
        await asyncio.gather(*(worker.shutdown() for worker in self._running.values()))

    async def close(self) -> None:
        await self._tasks.cancel()

    async def _keep_running(self, queue: Queue) -> None:
        while not self._engine.runner.draining:
            with suppress(TemporalUnreachable):
                async with self._temporal.reach() as client:
                    await client.service_client.check_health()
                await self._run(client, queue)
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _run(self, client: Client, queue: Queue) -> None:
        if self._engine.runner.draining:
            return
        try:
            self._running[queue] = worker = self._worker(client, queue)
            if queue == "chat":
                log.info("worker_started", task_queue=worker.task_queue)
                self.started.set()
            await worker.run()
        except Exception:
            log.exception("worker_failed", queue=queue)
        finally:
            self._running.pop(queue, None)

    def _worker(self, client: Client, queue: Queue) -> Worker:
        options: dict[str, Any]
        if queue == "chat":
            chat = ChatActivities(self._slices, self._engine.parts.store, slice_seconds=self._limits.slice_seconds)
            options = {
                "workflows": [ChatWorkflow, SmokeWorkflow],
                "activities": [chat.begin, chat.advance, chat.smoke],
                # A turn's first workflow task stays open while `begin` runs.
                "max_concurrent_workflow_tasks": max(self._limits.max_runs, 8),
                "max_concurrent_local_activities": self._limits.max_runs,
            }
        else:
            options = job_worker_options(self._engine, self._slices)
        return Worker(
            client,
            task_queue=task_queue(self._temporal.deployment, queue),
            max_concurrent_activities=self._limits.max_runs,
            max_cached_workflows=max(2 * self._limits.max_runs, 1000),
            # The sandbox costs milliseconds a workflow. The tests replay every workflow inside it instead.
            workflow_runner=UnsandboxedWorkflowRunner(),
            # Each open poll of a frozen worker swallows one retry, and so costs one more time-out.
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(4),
            nonsticky_to_sticky_poll_ratio=0.5,
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            max_heartbeat_throttle_interval=timedelta(seconds=2),
            graceful_shutdown_timeout=timedelta(seconds=self._limits.drain_seconds + 1),
            **options,
        )
