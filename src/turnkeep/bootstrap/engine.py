"""Builds what gateways and workers share: everything that admits, runs and ends a run."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from turnkeep.agent import Models, open_agents
from turnkeep.app import App
from turnkeep.bootstrap.connections import configured_store, temporal_link
from turnkeep.bootstrap.control import Control, open_control
from turnkeep.bootstrap.jobs import build_deliverer
from turnkeep.bootstrap.settings.all import Settings
from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.errors import SetupError, StoreUnavailable
from turnkeep.contracts.tasks import Tasks
from turnkeep.dispatch.admission import Admission
from turnkeep.dispatch.capacity import Capacity
from turnkeep.dispatch.chat import Chat
from turnkeep.dispatch.chat_lane import ChatLane
from turnkeep.dispatch.job_lane import JobLane
from turnkeep.dispatch.jobs import JobIntake
from turnkeep.dispatch.temporal import Temporal
from turnkeep.gateway.auth import Authenticator
from turnkeep.providers import open_models
from turnkeep.runs.chat import AfterTurn, ChatSurface
from turnkeep.runs.ending import Ender
from turnkeep.runs.jobs.execution import JobSurface
from turnkeep.runs.jobs.steps import JobSteps
from turnkeep.runs.outbox import FollowUp, Outbox
from turnkeep.runs.runner import Runner
from turnkeep.runs.slice import Services
from turnkeep.runs.surface import Surface
from turnkeep.store.claims import Quota
from turnkeep.store.opened import Store

FAREWELL_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Parts:
    """What a process opens, and later closes."""

    app: App
    settings: Settings
    resources: Any
    store: Store
    temporal: Temporal
    control: Control
    models: Models
    http: httpx2.AsyncClient
    work: Tasks
    """Runs in progress, which a shutdown waits for."""
    background: Tasks
    """Short chores, which the sweeper makes up for if they are cut off."""


class Engine:
    def __init__(self, parts: Parts, *, has_worker: bool) -> None:
        app, limits, store, temporal = parts.app, parts.settings.runs, parts.store, parts.temporal
        telemetry, resolver = parts.control.telemetry, parts.control.resolver
        resources, work, background = parts.resources, parts.work, parts.background
        self.parts = parts

        deliverers = {
            name: build_deliverer(
                job,
                parts.settings.jobs[name],
                parts.settings.shared_jobs,
                resources=resources,
                http=parts.http,
                store=store,
                temporal=temporal,
                telemetry=telemetry,
                background=background,
            )
            for name, job in app.jobs.items()
        }
        follow_ups: dict[str, FollowUp] = dict(deliverers)
        if app.after_turn_hook:
            follow_ups[CHAT] = AfterTurn(app.after_turn_hook, resources, store, telemetry)
        self.outbox = Outbox(store.runs, telemetry, follow_ups)
        self.ender = ender = Ender(store, self.outbox, background)

        chat_surface = ChatSurface(app, resources, store, limits.max_attempts)
        surfaces: dict[str, Surface] = {name: JobSurface(job, resources) for name, job in app.jobs.items()}
        services = Services(store, parts.models, ender, telemetry, limits.slice_seconds, limits.coalesce_ms / 1000)
        self.runner = runner = Runner(services, surfaces | {CHAT: chat_surface}, work, limits.max_runs)
        self.capacity = Capacity(runner, store.health, telemetry, limits.redis_full_percent)
        admission = Admission(resolver, store, ender, self.capacity, telemetry, background)

        lane = ChatLane(chat_surface, runner, store, ender, resolver, temporal, work, has_worker, limits.head_start)
        quota = Quota(limits.user_concurrency, limits.user_requests_per_minute)
        self.chat = Chat(app, resources, store, admission, lane, ender, quota, telemetry, background)

        self.jobs: dict[str, JobIntake] = {}
        for name, deliverer in deliverers.items():
            own = parts.settings.jobs[name]
            steps = JobSteps(deliverer.job, resources, store, ender, deliverer.queue, deliverer, telemetry)
            job_lane = JobLane(steps, runner, temporal, work, own.jitter_seconds, own.inline_wait_seconds)
            self.jobs[name] = JobIntake(admission, job_lane, background)


@asynccontextmanager
async def open_engine(
    app: App, settings: Settings, *, auth: Authenticator | None, has_worker: bool
) -> AsyncIterator[Engine]:
    """A gateway passes its `auth`. Opens with Redis and Temporal down, and picks them up when they come."""
    core, temporal = settings.core, temporal_link(settings.core)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        store = await enter(configured_store(core, settings.runs))
        if core.env == "production":
            await _refuse_evicting_redis(store)
        control = await enter(
            open_control(
                core=core,
                surfaces=[CHAT, *app.jobs],
                role="gateway" if auth else "worker",
                auth=auth,
                temporal_is_up=temporal.is_up,
            )
        )
        resources = await enter(app.lifespan(app)) if app.lifespan else None
        await enter(open_agents([*app.agents.values(), *(job.agent for job in app.jobs.values())]))
        models = await enter(open_models(stall_seconds=settings.runs.stall_seconds))
        http = await enter(httpx2.AsyncClient())

        work, background = Tasks(), Tasks()
        for tasks in (background, work):
            stack.push_async_callback(tasks.cancel)
        parts = Parts(app, settings, resources, store, temporal, control, models, http, work, background)
        yield Engine(parts, has_worker=has_worker)
        await background.wait(FAREWELL_SECONDS)


async def _refuse_evicting_redis(store: Store) -> None:
    with suppress(StoreUnavailable):
        memory = await store.health.memory()
        if memory.evicts:
            raise SetupError(
                f"This Redis evicts keys when it is full (maxmemory-policy {memory.eviction_policy}), which would "
                "lose runs and conversations. Set maxmemory-policy to noeviction."
            )
