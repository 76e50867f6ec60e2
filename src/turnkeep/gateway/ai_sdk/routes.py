"""The routes that `useChat` calls."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from turnkeep.contracts.errors import Refusal, StateLost
from turnkeep.contracts.runs import RunRecord
from turnkeep.dispatch.chat import Chat, chat_ref
from turnkeep.dispatch.chat_request import ChatRequest, invalid
from turnkeep.gateway.ai_sdk.encoder import AiSdkEncoder
from turnkeep.gateway.ai_sdk.history import ui_messages
from turnkeep.gateway.ai_sdk.placing import place
from turnkeep.gateway.ai_sdk.request import UiRequest
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.bodies import parse_json, read_body
from turnkeep.gateway.chat import EVENT_STREAM, PathId
from turnkeep.gateway.errors import json_response
from turnkeep.gateway.streams import Streams
from turnkeep.runs.reader import no_such_run
from turnkeep.store.conversations import Conversation
from turnkeep.store.messages import StoredMessage

_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}}
_TOO_LATE = ("already_answered", "run_ended")


def ai_sdk_router(chat: Chat, streams: Streams, auth: Authenticator) -> APIRouter:
    router = APIRouter(prefix="/api/ai-sdk/chat", tags=["ai-sdk"])
    conversations = chat.store.conversations

    async def find_conversation(user_id: str | None, chat_id: str) -> Conversation | None:
        return await conversations.get(user_id or "", chat_id)

    async def read_branch(user_id: str | None, conversation: Conversation | None) -> list[StoredMessage]:
        with suppress(StateLost):  # erased this instant
            if conversation:
                return await conversations.messages(user_id or "", conversation.id, conversation.head)
        return []

    async def find_run(user_id: str | None, run_id: str | None) -> RunRecord | None:
        with suppress(Refusal):
            if run_id:
                return await chat.find(chat_ref(user_id, run_id))
        return None

    async def continue_run(user_id: str | None, posted: UiRequest) -> Response:
        message = next((each for each in posted.messages if each.id == posted.message_id), posted.messages[-1])
        answers = dict(message.approval_answers())
        if not answers:
            raise Refusal("invalid_request", "messages: the last message must be the user's, or answer an approval.")
        ref = chat_ref(user_id, message.id)
        if (await chat.find(ref)).conversation_id != posted.id:
            raise no_such_run()
        for call_id, approved in answers.items():
            try:
                await chat.answer(ref, call_id, approved=approved)
            except Refusal as refusal:
                if refusal.code not in _TOO_LATE:  # the stream shows what became of it
                    raise
        step = 0
        for frame in await chat.store.frames.all(ref):
            if frame.event == "approval" and frame.data["id"] in answers:
                break
            step = frame.id if frame.event == "step" else step
        record = await chat.find(ref)
        return await streams.respond(record, AiSdkEncoder(record, continuing=True), first=step)

    @router.post("", response_class=Response, responses=EVENT_STREAM, openapi_extra=_BODY)
    async def send(request: Request) -> Response:
        """A new or edited message, a regeneration, or answers to approvals, as `useChat` posts them."""
        caller = await auth.caller(request)
        try:
            posted = UiRequest.model_validate(parse_json(await read_body(request)))
        except ValidationError as error:
            raise invalid(error) from None
        streams.require_room(caller.user_id)
        if posted.messages[-1].role != "user":
            return await continue_run(caller.user_id, posted)

        conversation = await find_conversation(caller.user_id, posted.id)
        live = await find_run(caller.user_id, conversation.live_run_id if conversation else None)
        running = live.ref.run_id if live and live.status == "running" else None
        turn = ChatRequest.parse(place(posted, await read_branch(caller.user_id, conversation), running))
        if repeated := await find_run(caller.user_id, turn.run_id):
            return await streams.respond(repeated, AiSdkEncoder(repeated))
        traceparent = request.headers.get("traceparent")
        admitted = await chat.submit(caller.user_id, caller.claims, turn, traceparent=traceparent)
        record = admitted.record
        return await streams.respond(record, AiSdkEncoder(record), just_claimed=admitted.is_new)

    @router.get("/{chat_id}/stream", response_class=Response, responses=EVENT_STREAM)
    async def resume(request: Request, chat_id: PathId) -> Response:
        """The live turn from its start, or 204 when there is none."""
        user_id = (await auth.caller(request)).user_id
        conversation = await find_conversation(user_id, chat_id)
        if not (record := await find_run(user_id, conversation.live_run_id if conversation else None)):
            return Response(status_code=204)
        streams.require_room(user_id)
        return await streams.respond(record, AiSdkEncoder(record))

    @router.get("/{chat_id}")
    async def read_messages(request: Request, chat_id: PathId) -> Response:
        """The conversation as `useChat`'s messages, without the answer of a live turn."""
        user_id = (await auth.caller(request)).user_id
        conversation = await find_conversation(user_id, chat_id)
        if conversation is None:
            raise Refusal("not_found", "There is no such conversation.")
        messages = ui_messages(await read_branch(user_id, conversation), list(chat.app.agents.values()))
        return json_response({"id": chat_id, "messages": messages, "live_run_id": conversation.live_run_id})

    @router.post("/{chat_id}/cancel", status_code=204)
    async def cancel(request: Request, chat_id: PathId) -> None:
        """Cancel the live turn, if there is one. `useChat`'s `stop()` only disconnects."""
        user_id = (await auth.caller(request)).user_id
        conversation = await find_conversation(user_id, chat_id)
        if conversation and conversation.live_run_id:
            await chat.cancel(chat_ref(user_id, conversation.live_run_id))

    return router
