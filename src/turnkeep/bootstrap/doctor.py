"""Checks of a deployment, as this process's settings describe it. They change nothing."""

import asyncio
import os
import time
from dataclasses import dataclass
from typing import Literal

import anthropic
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client

from turnkeep.app import App
from turnkeep.bootstrap.connections import temporal_link
from turnkeep.bootstrap.jobs import receiver_of
from turnkeep.bootstrap.settings.all import Settings, load_settings
from turnkeep.bootstrap.settings.auth import AuthSettings
from turnkeep.contracts.errors import Refusal, SetupError, StoreUnavailable
from turnkeep.dispatch.temporal import Queue, TemporalUnreachable, task_queue
from turnkeep.gateway.jwks import SigningKeys
from turnkeep.store.database import Database
from turnkeep.store.health import Health, Memory, Persistence

PATIENCE_SECONDS = 5
POLL_SECONDS = 75
"""A live worker polls again within a minute. Temporal lists a dead one for several."""

Status = Literal["ok", "warn", "fail"]

_TEMPORAL_ADVICE = {
    "not_found": "The namespace does not exist. Check TEMPORAL_NAMESPACE.",
    "unauthenticated": "It refused the credentials. Check TEMPORAL_API_KEY or the client certificate.",
    "permission_denied": "These credentials may not use the namespace. Check TEMPORAL_NAMESPACE and TEMPORAL_API_KEY.",
}


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    status: Status
    detail: str


async def examine(app: App | None) -> list[Finding]:
    """Without an app, what depends on its jobs is left out."""
    try:
        settings = load_settings(app.jobs if app else ())
    except SetupError as error:
        return [Finding("settings", "fail", " ".join(str(error).split()))]
    groups = await asyncio.gather(_redis(settings), _temporal(settings), _callers(settings.auth), _model())
    where = f"Deployment {settings.core.deployment!r}, environment {settings.core.env!r}."
    return [Finding("settings", "ok", where), *(each for group in groups for each in group), *_callbacks(settings)]


async def _redis(settings: Settings) -> list[Finding]:
    database = Database(settings.core.redis_url, settings.core.deployment)
    try:
        health = Health(database)
        memory, persistence = await health.memory(), await health.persistence()
    except StoreUnavailable as error:
        return [Finding("redis", "fail", f"No answer ({error}). Check the host, password and scheme in REDIS_URL.")]
    finally:
        await database.close()
    return [
        Finding("redis", "ok", "It answers."),
        Finding("redis persistence", *_judge_persistence(persistence)),
        Finding("redis eviction", *_judge_eviction(memory)),
        Finding("redis memory", *_judge_memory(memory, settings.runs.redis_full_percent)),
    ]


def _judge_persistence(persistence: Persistence) -> tuple[Status, str]:
    if persistence.append_only is False:
        return "fail", "A restart loses runs and conversations. Set `appendonly yes` and `appendfsync always`."
    if persistence.append_only is None or persistence.fsync is None:
        return "warn", "Redis does not say. Ask your provider whether every acknowledged write survives a crash."
    if persistence.fsync != "always":
        return "warn", f"With `appendfsync {persistence.fsync}` a crash loses the last writes. Set it to `always`."
    return "ok", "Every write is on disk before it is acknowledged."


def _judge_eviction(memory: Memory) -> tuple[Status, str]:
    if memory.eviction_policy is None:
        return "warn", "Redis does not say. Make sure that eviction is off at your provider."
    if memory.eviction_policy == "noeviction":
        return "ok", "Nothing is evicted."
    advice = f"`{memory.eviction_policy}` drops claims and runs at the memory limit. Set `maxmemory-policy noeviction`."
    return "fail" if memory.evicts else "warn", advice


def _judge_memory(memory: Memory, full_percent: float) -> tuple[Status, str]:
    used = f"{memory.used / 2**20:.0f} MB used"
    if not memory.limit:
        return "ok", f"{used}, with no limit. Set `maxmemory`, and new runs are refused before the machine fills."
    percent = 100 * memory.used / memory.limit
    if percent >= full_percent:
        return "fail", f"{used}, {percent:.0f}% of the limit, so new runs are refused. Raise `maxmemory`."
    return "ok", f"{used}, {percent:.0f}% of the limit."


async def _temporal(settings: Settings) -> list[Finding]:
    queues: list[Queue] = ["chat", "jobs"] if settings.jobs else ["chat"]
    try:
        async with temporal_link(settings.core).reach(PATIENCE_SECONDS) as client:
            found = [await _workers(client, settings.core.deployment, queue) for queue in queues]
    except SetupError as error:
        return [Finding("temporal", "fail", str(error))]
    except TemporalUnreachable as error:
        advice = _TEMPORAL_ADVICE.get(str(error), "No answer. Check TEMPORAL_ADDRESS and the TLS settings.")
        return [Finding("temporal", "fail", advice)]
    return [Finding("temporal", "ok", f"It answers, and has the namespace {client.namespace!r}."), *found]


async def _workers(client: Client, deployment: str, queue: Queue) -> Finding:
    name, check = task_queue(deployment, queue), f"{queue} workers"
    counts = []
    for kind in (TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY):
        request = DescribeTaskQueueRequest(
            namespace=client.namespace, task_queue=TaskQueue(name=name), task_queue_type=kind
        )
        pollers = (await client.workflow_service.describe_task_queue(request)).pollers
        counts.append(sum(time.time() - poller.last_access_time.seconds < POLL_SECONDS for poller in pollers))
    if not min(counts):
        return Finding(check, "fail", f"None polls {name}. Start `turnkeep worker` with the same TURNKEEP_DEPLOYMENT.")
    return Finding(check, "ok", f"{min(counts)} polled {name} in the last {POLL_SECONDS} s.")


async def _callers(auth: AuthSettings) -> list[Finding]:
    try:
        auth.require_a_way_in()
        if auth.jwks_url:
            await SigningKeys(auth.jwks_url, timeout=PATIENCE_SECONDS).get(None)
        callers = Finding("callers", "ok", "They have a way to authenticate.")
    except SetupError as error:
        callers = Finding("callers", "fail", str(error))
    except Refusal:
        callers = Finding("callers", "fail", "TURNKEEP_JWKS_URL gave no usable keys.")
    if auth.operator_token:
        return [callers, Finding("operators", "ok", "They have a token.")]
    return [callers, Finding("operators", "warn", "The console and /metrics are closed. Set TURNKEEP_OPERATOR_TOKEN.")]


async def _model() -> list[Finding]:
    return [Finding("model", *await _judge_model_key())]


async def _judge_model_key() -> tuple[Status, str]:
    key = os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN")
    if not key:
        return "warn", "ANTHROPIC_API_KEY is not set, so only models on Bedrock can answer. Bedrock is not checked."
    if key == "stand-in":
        return "warn", "A scripted stand-in answers, not Claude. Set ANTHROPIC_API_KEY."
    try:
        async with anthropic.AsyncAnthropic(max_retries=0, timeout=PATIENCE_SECONDS) as client:
            await client.models.list(limit=1)  # costs no tokens
    except (anthropic.AuthenticationError, anthropic.PermissionDeniedError):
        return "fail", "The API refused ANTHROPIC_API_KEY."
    except anthropic.APIStatusError as error:
        return "warn", f"The key could not be checked: listing models answered {error.status_code}."
    except anthropic.APIError:
        return "fail", "The API cannot be reached. Check the network and ANTHROPIC_BASE_URL."
    return "ok", "The API accepts the key."


def _callbacks(settings: Settings) -> list[Finding]:
    def judge(job: str) -> tuple[Status, str]:
        try:
            receiver = receiver_of(job, settings.jobs[job], settings.shared_jobs)
        except SetupError as error:
            return "fail", str(error)
        return ("ok", "It has a URL and a key.") if receiver else ("warn", "It has no URL, so results are only kept.")

    return [Finding(f"{job} callback", *judge(job)) for job in settings.jobs]
