"""The routes of a job's schedules."""

from fastapi import APIRouter, Request, Response

from turnkeep.app import Job
from turnkeep.dispatch.schedules import Schedules
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.bodies import parse_json, read_body
from turnkeep.gateway.errors import json_response
from turnkeep.gateway.jobs import back_end_or_operator, job_body


def schedules_router(job: Job, schedules: Schedules, auth: Authenticator) -> APIRouter:
    router = APIRouter(prefix=f"/api/{job.name}/schedules", tags=[job.name], dependencies=[back_end_or_operator(auth)])
    documented = job_body(job, cron="When it fires.", time_zone="An IANA name. By default, UTC.")

    @router.post("", status_code=201, openapi_extra=documented)
    async def create(request: Request) -> Response:
        auth.internal(request)  # it runs the agent as any user, which an operator may not
        return json_response(await schedules.create(parse_json(await read_body(request))), 201)

    @router.get("")
    async def listing() -> Response:
        return json_response({"schedules": await schedules.listing()})

    @router.post("/{schedule_id:path}/pause")
    async def pause(schedule_id: str) -> Response:
        return json_response(await schedules.set_paused(schedule_id, True))

    @router.post("/{schedule_id:path}/resume")
    async def resume(schedule_id: str) -> Response:
        return json_response(await schedules.set_paused(schedule_id, False))

    @router.get("/{schedule_id:path}")
    async def show(schedule_id: str) -> Response:
        return json_response(await schedules.show(schedule_id))

    @router.delete("/{schedule_id:path}", status_code=204)
    async def delete(schedule_id: str) -> Response:
        await schedules.delete(schedule_id)
        return Response(status_code=204)

    return router
