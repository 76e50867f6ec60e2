"""Builds the control plane: dispatch, telemetry, alerts and the canary."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Literal

import httpx2
import structlog
from fastapi import APIRouter

from turnkeep.bootstrap import outputs
from turnkeep.bootstrap.chores import Chores, Step
from turnkeep.bootstrap.settings import load
from turnkeep.bootstrap.settings.auth import AuthSettings
from turnkeep.bootstrap.settings.base import SettingsGroup
from turnkeep.bootstrap.settings.canary import CanarySettings
from turnkeep.bootstrap.settings.core import CoreSettings
from turnkeep.bootstrap.settings.flags import FlagSettings, default_variable, deploy_default
from turnkeep.bootstrap.settings.telemetry import TelemetrySettings
from turnkeep.canary.assessor import Assessor
from turnkeep.canary.counter import CanaryCounter
from turnkeep.canary.guard import REVIEW_SECONDS, Guard
from turnkeep.canary.rates import CHECK_SECONDS, RateAlerts
from turnkeep.canary.rollouts import Rollouts
from turnkeep.contracts.telemetry import Telemetry
from turnkeep.flags import Resolver
from turnkeep.flags.posthog import PosthogFlags
from turnkeep.flags.presence import Presence
from turnkeep.flags.rules import EVERYONE, Rule
from turnkeep.flags.switchboard import Switchboard
from turnkeep.flags.watcher import POLL_SECONDS, OverrideWatcher
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.operator import metrics_router, operator_router
from turnkeep.sinks.alerts import Alerter
from turnkeep.sinks.fanout import Fanout, Sink
from turnkeep.sinks.logs import LogSink
from turnkeep.sinks.posthog import PosthogSink
from turnkeep.sinks.prometheus import PrometheusSink
from turnkeep.sinks.sentry import SentrySink
from turnkeep.sinks.slack import SlackSender
from turnkeep.store.alerts import AlertStore
from turnkeep.store.connection import open_redis
from turnkeep.store.counts import CountStore
from turnkeep.store.fleet import FleetStore
from turnkeep.store.keys import Keys
from turnkeep.store.overrides import OverrideStore

SETTINGS: tuple[type[SettingsGroup], ...] = (FlagSettings, TelemetrySettings, CanarySettings)

FLUSH_SECONDS = 1
SLACK_TIMEOUT_SECONDS = 5

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Control:
    telemetry: Telemetry
    resolver: Resolver
    routers: list[APIRouter]


@asynccontextmanager
async def open_control(
    *,
    core: CoreSettings,
    surfaces: Sequence[str],
    role: Literal["gateway", "worker"],
    auth: Authenticator | None,
    temporal_is_up: Callable[[], Awaitable[bool]],
) -> AsyncIterator[Control]:
    """Starts with Redis down, and stops in about two seconds whatever hangs."""
    flags, telemetry, canary = load(*SETTINGS)
    keys = Keys(core.deployment)
    async with AsyncExitStack() as stack:
        redis = await stack.enter_async_context(open_redis(core.redis_url))
        # The kill switch has a connection of its own, so that it never queues behind a report.
        polling = await stack.enter_async_context(open_redis(core.redis_url))
        posthog = await stack.enter_async_context(outputs.open_posthog(flags))
        sentry = await stack.enter_async_context(outputs.open_sentry(telemetry, core))
        await stack.enter_async_context(outputs.open_traces(telemetry, core))
        http = None
        if telemetry.slack_webhook_url:
            http = await stack.enter_async_context(httpx2.AsyncClient(timeout=SLACK_TIMEOUT_SECONDS))

        overrides, counts = OverrideStore(redis, keys), CountStore(redis, keys)
        fleet, alerts = FleetStore(redis, keys), AlertStore(redis, keys)
        prometheus = PrometheusSink()
        counter = CanaryCounter(counts, overrides, canary.prices())
        alerter = Alerter(alerts, env=core.env, send=http is not None)
        sinks: list[Sink] = [LogSink(), prometheus, counter, alerter]
        if posthog:
            sinks.append(PosthogSink(posthog, env=core.env, deployment=core.deployment))
        if sentry:
            sinks.append(SentrySink(sentry, env=core.env))
        fanout = Fanout(sinks)

        watcher = OverrideWatcher(OverrideStore(polling, keys), surfaces, fanout)
        ask_posthog = PosthogFlags(posthog).answer if posthog else None
        defaults = {surface: _default_rule(surface) for surface in surfaces}
        chain = {"env": core.env, "internal_users": flags.internal_users, "defaults": defaults}
        control = Control(fanout, Resolver(**chain, override=watcher.rule, posthog=ask_posthog), routers=[])
        await watcher.poll()

        chores = Chores()
        last_steps: list[Step] = [alerter.flush, counter.flush]
        stack.push_async_callback(lambda: chores.stop(*last_steps, timeout=outputs.FAREWELL_SECONDS))
        chores.every(POLL_SECONDS, watcher.poll)
        chores.every(FLUSH_SECONDS, counter.flush)
        chores.every(POLL_SECONDS, alerter.flush)
        if http:
            origin = core.env if core.deployment == core.env else f"{core.deployment}, {core.env}"
            slack = SlackSender(alerts, http, url=str(telemetry.slack_webhook_url), origin=origin)
            chores.every(FLUSH_SECONDS, slack.send_due)

        assessor = Assessor(counts)
        rollouts = Rollouts(overrides, assessor)
        if role == "gateway":
            presence = Presence(fleet, watcher, posthog=posthog is not None, **chain)
            guard = Guard(
                surfaces,
                rollouts=rollouts,
                assessor=assessor,
                counts=counts,
                fleet=fleet,
                raise_alert=alerter.raise_alert,
                temporal_is_up=temporal_is_up,
            )
            rates = RateAlerts(surfaces, counts=counts, fleet=fleet, env=core.env, raise_alert=alerter.raise_alert)
            chores.every(POLL_SECONDS, watcher.note_changes)
            chores.every(POLL_SECONDS, presence.publish)
            chores.every(FLUSH_SECONDS, guard.check_breaker)
            chores.every(REVIEW_SECONDS, guard.review)
            chores.every(CHECK_SECONDS, rates.check)
            last_steps.append(presence.withdraw)
        elif telemetry.metrics_port:
            scraper = auth or load(AuthSettings)[0].authenticator()
            server = outputs.serve_metrics(telemetry.metrics_host, telemetry.metrics_port, scraper, prometheus.render)
            await stack.enter_async_context(server)

        if auth:
            operator = operator_router(
                auth,
                surfaces,
                about={"env": core.env, "deployment": core.deployment, "slack": http is not None},
                switchboard=Switchboard(overrides, fleet),
                posthog=ask_posthog,
                reports=assessor,
                rollouts=rollouts,
                alerts=alerts,
            )
            control.routers.extend([metrics_router(auth, prometheus.render), operator])
        yield control


def _default_rule(surface: str) -> Rule:
    typed = deploy_default(surface)
    rule = Rule.parse(typed)
    if typed and rule is None:
        log.warning("dispatch_default_invalid", variable=default_variable(surface), instead="workflow")
    return rule or EVERYONE
