"""A job's cron schedules, which Temporal keeps."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from functools import cache
from typing import Any
from uuid import uuid4
from zoneinfo import available_timezones

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleDescription,
    ScheduleListDescription,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleSpec,
)
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.app import Job
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.schedules import FIRING_WORKFLOW, FiringInputV1
from turnkeep.contracts.workflows import GuardFailed
from turnkeep.dispatch.job_request import invalid, read_execution, required_id
from turnkeep.dispatch.temporal import Temporal, TemporalUnreachable, task_queue
from turnkeep.store.keys import escape

CALL_SECONDS = 20
MEMO = "turnkeep"
"""Temporal keeps a cron expression only as calendar rules, so what was typed is stored beside them."""

POLICY = SchedulePolicy(
    # While Temporal is down, firings older than this are dropped.
    catchup_window=timedelta(minutes=1),
    # While the workers are down, one firing waits and the rest are dropped.
    overlap=ScheduleOverlapPolicy.SKIP,
)


@cache
def _time_zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"} | {"UTC"}}


class Schedules:
    def __init__(self, job: Job, temporal: Temporal) -> None:
        self._job = job
        self._temporal = temporal
        self._prefix = f"{temporal.deployment}:{job.name}:schedule:"

    async def create(self, body: Any) -> Json:
        """`body` is a job's standard body, with `cron` and `time_zone` in place of `execution_id`."""
        if not isinstance(body, dict):
            raise invalid("The body must be a JSON object.")
        body = dict(body)
        cron, time_zone = _read_cron(body.pop("cron", None)), _read_time_zone(body)
        firing = self._read_firing(body)
        typed = {
            "schedule_id": firing.schedule_id,
            self._job.id_field: firing.id,
            "user_id": firing.user_id,
            "cron": cron,
            "time_zone": time_zone,
        }
        name, queue = self._name(firing.schedule_id), task_queue(self._temporal.deployment, "jobs")
        # A firing's workflow id must be new even when a schedule is deleted and made again at once.
        action = ScheduleActionStartWorkflow(FIRING_WORKFLOW, firing, id=f"{name}:{uuid4().hex[:8]}", task_queue=queue)
        schedule = Schedule(action, ScheduleSpec(cron_expressions=[cron], time_zone_name=time_zone), POLICY)
        async with self._client() as client:
            handle = await client.create_schedule(name, schedule, memo={MEMO: typed})
            return await _view(await handle.describe())

    async def show(self, schedule_id: str) -> Json:
        async with self._client() as client:
            return await _view(await client.get_schedule_handle(self._name(schedule_id)).describe())

    async def listing(self) -> list[Json]:
        async with self._client() as client:
            listed = await client.list_schedules()
            found = [await _view(each) async for each in listed if each.id.startswith(self._prefix)]
        return sorted(found, key=lambda each: each["schedule_id"])

    async def set_paused(self, schedule_id: str, paused: bool) -> Json:
        async with self._client() as client:
            handle = client.get_schedule_handle(self._name(schedule_id))
            await (handle.pause() if paused else handle.unpause())
            return await _view(await handle.describe())

    async def delete(self, schedule_id: str) -> None:
        async with self._client() as client:
            handle = client.get_schedule_handle(self._name(schedule_id))
            await handle.describe()  # deleting one twice would otherwise look as if it had worked
            await handle.delete()

    def _read_firing(self, body: Json) -> FiringInputV1:
        execution = read_execution(self._job, body, execution_id="firing")
        try:
            return FiringInputV1.guarded(
                job=self._job.name,
                schedule_id=execution.schedule_id or execution.ref.owner,
                id=execution.ref.owner,
                user_id=required_id("user_id", execution.user_id),
                input=execution.input,
            )
        except GuardFailed as failure:
            raise invalid(f"A schedule's input is at most 800 KB and 64 levels deep ({failure.reason}).") from None

    def _name(self, schedule_id: str) -> str:
        return f"{self._prefix}{escape(schedule_id)[:64]}:{hashlib.sha256(schedule_id.encode()).hexdigest()[:16]}"

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        try:
            async with self._temporal.reach(CALL_SECONDS) as client:
                try:
                    yield client
                except ScheduleAlreadyRunningError:
                    raise Refusal("conflict", "This schedule exists. Delete it, or give another schedule_id.") from None
                except RPCError as error:
                    if error.status == RPCStatusCode.INVALID_ARGUMENT:
                        raise invalid(f"Temporal refused the schedule: {error.message}") from None
                    if error.status == RPCStatusCode.NOT_FOUND and not error.message.lower().startswith("namespace"):
                        raise Refusal("not_found", "There is no such schedule.") from None
                    raise
        except TemporalUnreachable as cause:
            raise Refusal("temporal_unavailable", f"Temporal did not answer ({cause}).", retry_after=5) from None


def _read_cron(typed: object) -> str:
    if not isinstance(typed, str) or not 0 < len(typed.strip()) <= 256:
        raise invalid('cron must be an expression such as "0 9 * * MON-FRI".')
    return " ".join(typed.split())


def _read_time_zone(body: Json) -> str:
    # Ignoring the other spelling would fire at the wrong hour.
    typed = [value for name in ("time_zone", "timezone") if (value := body.pop(name, None))] or ["UTC"]
    if zone := _time_zones().get(str(typed[0]).strip().lower()):
        return zone
    raise invalid('time_zone must be an IANA name, such as "America/New_York".')


async def _view(schedule: ScheduleDescription | ScheduleListDescription) -> Json:
    paused = bool(schedule.schedule and schedule.schedule.state.paused)
    coming: list[datetime] = list(schedule.info.next_action_times) if schedule.info and not paused else []
    typed: Json = await schedule.memo_value(MEMO)
    return typed | {"paused": paused, "next_at": coming[0].isoformat() if coming else None}
