"""The routes of conversations."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from turnkeep.agent import without_turn_note
from turnkeep.contracts.errors import Refusal, StateLost
from turnkeep.contracts.jsonio import Json
from turnkeep.dispatch.chat import Chat
from turnkeep.gateway.auth import Authenticator
from turnkeep.gateway.chat import PathId
from turnkeep.gateway.errors import json_response
from turnkeep.store.conversations import Conversation
from turnkeep.store.messages import StoredMessage


def conversations_router(chat: Chat, auth: Authenticator) -> APIRouter:
    router = APIRouter(prefix="/api/claude/conversations", tags=["conversations"])
    conversations = chat.store.conversations

    async def find(user_id: str | None, conversation_id: str) -> Conversation:
        if conversation := await conversations.get(user_id or "", conversation_id):
            return conversation
        raise _no_such_conversation()

    @router.get("")
    async def list_conversations(
        request: Request,
        limit: Annotated[int, Query(ge=1, le=200)] = 50,
        offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    ) -> Response:
        """The caller's conversations, most recently changed first."""
        caller = await auth.caller(request)
        page = await conversations.page(caller.user_id or "", offset=offset, limit=limit + 1)
        next_offset = offset + limit if len(page) > limit else None
        return json_response({"conversations": [_summary(each) for each in page[:limit]], "next_offset": next_offset})

    @router.get("/{conversation_id}")
    async def read_conversation(request: Request, conversation_id: PathId) -> Response:
        """The current branch. Only the internal token gets full blocks; a user gets what the streams showed."""
        caller = await auth.caller(request)
        conversation = await find(caller.user_id, conversation_id)
        try:
            branch = await conversations.messages(caller.user_id or "", conversation_id, conversation.head)
        except StateLost:
            raise _no_such_conversation() from None  # erased this instant
        messages = [_message(stored) for stored in branch]
        if not caller.internal:
            agents = chat.app.agents.values()
            hidden = {tool.name for agent in agents for tool in agent.tools if not tool.show}
            shown = {tool.name for agent in agents for tool in agent.tools} - hidden
            _hide_tool_details(messages, shown)
        return json_response(_summary(conversation) | {"messages": messages})

    @router.delete("/{conversation_id}", status_code=204)
    async def erase_conversation(request: Request, conversation_id: PathId) -> None:
        """Erase a conversation and its runs' content. A live turn is cancelled."""
        caller = await auth.caller(request)
        await find(caller.user_id, conversation_id)
        await chat.erase(caller.user_id or "", conversation_id)

    @router.delete("", status_code=204)
    async def erase_all_conversations(request: Request) -> None:
        """Erase every conversation of the caller."""
        user_id = (await auth.caller(request)).user_id or ""
        while page := await conversations.page(user_id, offset=0, limit=200):
            for conversation in page:
                await chat.erase(user_id, conversation.id)

    return router


def _no_such_conversation() -> Refusal:
    return Refusal("not_found", "There is no such conversation.")


def _summary(conversation: Conversation) -> Json:
    return {
        "id": conversation.id,
        "title": conversation.title,
        "created_at": datetime.fromtimestamp(conversation.created_at / 1000, UTC),
        "updated_at": datetime.fromtimestamp(conversation.updated_at / 1000, UTC),
        "live_run_id": conversation.live_run_id,
    }


def _message(stored: StoredMessage) -> Json:
    return {
        "id": stored.id,
        "parent_id": stored.parent_id,
        "run_id": stored.run_id,
        **without_turn_note(stored.message),
    }


def _hide_tool_details(messages: list[Json], shown_tools: set[str]) -> None:
    """As in the stream, input and output are only for tools declared `show=True`. An error's text is for the model."""
    shown_calls = set()
    for message in messages:
        if isinstance(message["content"], str):
            continue
        blocks = message["content"] = list(message["content"])
        for index, block in enumerate(blocks):
            if block["type"].endswith("tool_use"):
                if block["type"] == "tool_use" and str(block.get("name")) in shown_tools:
                    shown_calls.add(block["id"])
                else:
                    blocks[index] = {name: block.get(name) for name in ("type", "id", "name")}
            elif block["type"].endswith("tool_result"):
                call, failed = block.get("tool_use_id"), bool(block.get("is_error"))
                if failed or str(call) not in shown_calls:
                    blocks[index] = {"type": block["type"], "tool_use_id": call, "is_error": failed}
