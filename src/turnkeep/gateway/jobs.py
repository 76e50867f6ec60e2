"""A job's routes: taking executions in, and looking after them."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from turnkeep.app import Job
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.runs import RunRef
from turnkeep.dispatch.job_desk import JobDesk
from turnkeep.dispatch.job_request import read_execution, standard_body
from turnkeep.dispatch.jobs import JobIntake, Receipt
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.bodies import parse_json, read_body
from turnkeep.gateway.errors import json_response
from turnkeep.gateway.qstash import QStash, qstash_refusal
from turnkeep.runs.jobs.views import JobStatus, outline

MOST_LISTED = 100_000
IdParameter = Annotated[str, Query(min_length=1, max_length=512)]


def intake_router(intake: JobIntake, qstash: QStash | None, auth: Authenticator) -> APIRouter:
    job = intake.lane.steps.job
    router = APIRouter(prefix=f"/api/{job.name}", tags=[job.name])
    documented = job_body(job, execution_id="Names this execution. Sending it again starts nothing.")

    async def submit(request: Request, body: bytes, *, parse: bool = True, **defaults: str | None) -> Response:
        sent = parse_json(body)
        execution = read_execution(job, await standard_body(job, sent) if parse else sent, **defaults)
        receipt = await intake.submit(execution, size=len(body), traceparent=request.headers.get("traceparent"))
        return _receipt_response(job, receipt)

    @router.post("/run", openapi_extra=documented)
    async def run(request: Request) -> Response:
        """A delivery signed by QStash."""
        if qstash is None:
            raise Refusal("unauthorized", "This route is closed until QSTASH_CURRENT_SIGNING_KEY is set.")
        try:
            return await submit(
                request,
                await qstash.signed_body(request, f"{router.prefix}/run"),
                execution_id=request.headers.get("upstash-message-id"),
                schedule_id=request.headers.get("upstash-schedule-id"),
            )
        except Refusal as refusal:
            return qstash_refusal(request, refusal)

    @router.post("/start", openapi_extra=documented)
    async def start(request: Request, parse: bool = True) -> Response:
        """From the app's back end. With `parse=false` the body is the standard one, whatever the job declares."""
        auth.internal(request)
        return await submit(request, await read_body(request), parse=parse)

    return router


def desk_router(desk: JobDesk, auth: Authenticator) -> APIRouter:
    job = desk.job
    router = APIRouter(prefix=f"/api/{job.name}", tags=[job.name])

    async def operator_only(request: Request) -> None:
        auth.operator(request)

    # In the query, because an id may hold slashes.
    async def named(id: IdParameter, execution_id: IdParameter) -> RunRef:
        return RunRef(job.name, id.strip(), execution_id.strip())

    readers, operators = [back_end_or_operator(auth)], [Depends(operator_only)]

    @router.get("/status", dependencies=readers)
    async def status(ref: Annotated[RunRef, Depends(named)]) -> Response:
        """One execution, with its input and its result."""
        return json_response(await desk.show(ref))

    @router.get("/executions", dependencies=readers)
    async def executions(
        status: JobStatus | None = None,
        undelivered: bool = False,
        since: datetime | None = None,
        limit: Annotated[int, Query(ge=1, le=MOST_LISTED)] = 50,
    ) -> Response:
        """The queue's state, and executions, newest first."""
        since_ms = int(since.replace(tzinfo=since.tzinfo or UTC).timestamp() * 1000) if since else 0
        found = await desk.listing(status=status, undelivered=undelivered, since_ms=since_ms, limit=limit)
        return json_response(await desk.queue() | {"id_field": job.id_field, "executions": found})

    @router.post("/pause", dependencies=operators)
    async def pause() -> Response:
        return json_response(await desk.set_paused(True))

    @router.post("/resume", dependencies=operators)
    async def resume() -> Response:
        return json_response(await desk.set_paused(False))

    @router.post("/redeliver", dependencies=operators)
    async def redeliver(ref: Annotated[RunRef, Depends(named)]) -> Response:
        return json_response(await desk.redeliver(ref))

    @router.post("/retry", dependencies=operators)
    async def retry(ref: Annotated[RunRef, Depends(named)]) -> Response:
        return _receipt_response(job, await desk.retry(ref))

    return router


def back_end_or_operator(auth: Authenticator) -> Any:
    async def check(request: Request) -> None:
        for admit in (auth.internal, auth.operator):
            try:
                return admit(request)
            except Refusal:
                continue
        raise Refusal("unauthorized", "This route needs INTERNAL_API_TOKEN or TURNKEEP_OPERATOR_TOKEN.")

    return Depends(check)


def job_body(job: Job, **more: str) -> Json:
    """The OpenAPI entry of the standard body. `more` describes further text fields."""
    own = job.input.model_json_schema()
    if "$defs" in own:  # references would not resolve from inside the API's document
        own = {"type": "object", "title": job.input.__name__}
    fields = {job.input_field: own} if job.input_field else own.get("properties", {})
    fields |= {name: {"type": ["string", "integer"]} for name in (job.id_field, "user_id", "schedule_id")}
    fields |= {name: {"type": "string", "description": text} for name, text in more.items()}
    schema = {"type": "object", "properties": fields, "required": [job.id_field]}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _receipt_response(job: Job, receipt: Receipt) -> Response:
    record = receipt.record
    status = 202 if record.path == "workflow" and not receipt.duplicate else 200
    headers = {"X-Dispatch-Path": record.path, "X-Dispatch-Source": record.source}
    return json_response(outline(job, record) | {"duplicate": receipt.duplicate}, status, headers)
