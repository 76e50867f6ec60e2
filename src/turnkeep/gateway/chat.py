"""The routes of chat runs."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, ValidationError

from turnkeep.contracts.errors import Refusal
from turnkeep.dispatch.chat import Chat, chat_ref
from turnkeep.dispatch.chat_request import ID_PATTERN, ChatRequest, invalid
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.bodies import documented_body, parse_json, read_body
from turnkeep.gateway.errors import json_response
from turnkeep.gateway.streams import Streams
from turnkeep.runs.views import run_status

MAX_FRAME_ID = 10**15
EVENT_STREAM: dict[int | str, dict[str, Any]] = {200: {"description": "Frames.", "content": {"text/event-stream": {}}}}

PathId = Annotated[str, Path(pattern=ID_PATTERN)]


class ApprovalAnswer(BaseModel):
    model_config = ConfigDict(strict=True)

    approved: bool


def chat_router(chat: Chat, streams: Streams, auth: Authenticator) -> APIRouter:
    router = APIRouter(prefix="/api/claude", tags=["chat"])

    @router.post("", response_class=Response, responses=EVENT_STREAM, openapi_extra=documented_body(ChatRequest))
    async def start_turn(request: Request) -> Response:
        """Start a turn and stream it. Sent again with the same `run_id`, it streams the same run."""
        caller = await auth.caller(request)
        turn, first = ChatRequest.parse(parse_json(await read_body(request))), _after_last_event(request) or 0
        streams.require_room(caller.user_id)
        traceparent = request.headers.get("traceparent")
        admitted = await chat.submit(caller.user_id, caller.claims, turn, traceparent=traceparent)
        first = 0 if admitted.is_new else first
        return await streams.respond(admitted.record, first=first, just_claimed=admitted.is_new)

    @router.get("/runs/{run_id}/stream", response_class=Response, responses=EVENT_STREAM)
    async def resume(
        request: Request, run_id: PathId, start_index: Annotated[int, Query(ge=0, le=MAX_FRAME_ID)] = 0
    ) -> Response:
        """Stream a run from `start_index`, or after the `Last-Event-ID` header, which wins."""
        caller = await auth.caller(request)
        first = _after_last_event(request) or start_index
        record = await chat.find(chat_ref(caller.user_id, run_id))
        streams.require_room(caller.user_id)
        return await streams.respond(record, first=first)

    @router.get("/runs/{run_id}")
    async def status(request: Request, run_id: PathId) -> Response:
        """A run's status and its answer so far. The internal token also gets the turn's full `messages`."""
        caller = await auth.caller(request)
        record = await chat.find(chat_ref(caller.user_id, run_id))
        return json_response(await run_status(chat.store, record, with_messages=caller.internal))

    @router.post("/runs/{run_id}/cancel")
    async def cancel(request: Request, run_id: PathId) -> Response:
        """Stop a run and keep its partial answer. Gives its final status."""
        caller = await auth.caller(request)
        record = await chat.cancel(chat_ref(caller.user_id, run_id))
        return json_response(await run_status(chat.store, record, with_messages=False))

    @router.post("/runs/{run_id}/approvals/{tool_call_id}", openapi_extra=documented_body(ApprovalAnswer))
    async def answer_approval(request: Request, run_id: PathId, tool_call_id: PathId) -> Response:
        """Approve or deny a tool call, once."""
        caller = await auth.caller(request)
        try:
            answer = ApprovalAnswer.model_validate(parse_json(await read_body(request, limit=4096)))
        except ValidationError as error:
            raise invalid(error) from None
        await chat.answer(chat_ref(caller.user_id, run_id), tool_call_id, approved=answer.approved)
        return json_response({"run_id": run_id, "tool_call_id": tool_call_id, "approved": answer.approved})

    return router


def _after_last_event(request: Request) -> int | None:
    last = request.headers.get("last-event-id", "").strip()
    if not last:
        return None
    if not (last.isdecimal() and len(last) < len(str(MAX_FRAME_ID))):
        raise Refusal("invalid_request", "Last-Event-ID must be the id of a frame: a whole number from 0.")
    return int(last) + 1
