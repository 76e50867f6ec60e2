"""The chat API, as methods."""

import uuid
from collections.abc import Sequence
from typing import NotRequired, Self, TypedDict, cast
from urllib.parse import quote

import httpx2

from turnkeep.client.connection import Connection, Token
from turnkeep.client.turn import Turn
from turnkeep.contracts import jsonio
from turnkeep.contracts.frames import Approval, Error
from turnkeep.contracts.jsonio import Json, Message
from turnkeep.contracts.outcomes import Status


class RunStatus(TypedDict):
    run_id: str
    conversation_id: str | None
    status: Status
    stop_reason: str | None
    error: Error | None
    text: str
    usage: dict[str, int]
    model: str | None
    approvals: list[Approval]
    dispatch_path: str
    dispatch_source: str
    messages: NotRequired[list[Message]]


class ConversationSummary(TypedDict):
    id: str
    title: str
    created_at: str
    updated_at: str
    live_run_id: str | None


class Conversation(ConversationSummary):
    messages: list[Message]


class Client:
    """Acts as the token's user or, with the internal token, as `user_id`.

    `patience` is how many seconds to keep trying a gateway that is unreachable or answers 503. An `http` client of
    your own, say for a private CA, stays yours to close.
    """

    def __init__(
        self,
        url: str,
        token: Token,
        *,
        user_id: str | None = None,
        patience: float = 60,
        http: httpx2.AsyncClient | None = None,
    ) -> None:
        self._owns_http = http is None
        # Each open turn holds a connection, so a cap would make a cancel wait for the stream that it is to end.
        self._http = http or httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None))
        self._connection = Connection(self._http, url, token, user_id, patience)

    def send(
        self,
        messages: str | Sequence[Message],
        *,
        conversation_id: str | None = None,
        parent_message_id: str | None = None,
        context: Json | None = None,
        run_id: str | None = None,
    ) -> Turn:
        """A turn that starts when it is first iterated or awaited."""
        run_id = run_id or uuid.uuid4().hex
        request = {
            "messages": [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages),
            "run_id": run_id,
            "conversation_id": conversation_id,
            "parent_message_id": parent_message_id,
            "context": context,
        }
        return Turn(self._connection, run_id, request)

    def follow(self, run_id: str) -> Turn:
        """A run that has already started, from its first frame."""
        return Turn(self._connection, run_id)

    async def status(self, run_id: str) -> RunStatus:
        return cast(RunStatus, jsonio.loads(await self._connection.call("GET", f"/runs/{quote(run_id, safe='')}")))

    async def conversations(self, *, limit: int = 50, offset: int = 0) -> list[ConversationSummary]:
        """Most recently changed first."""
        page = await self._connection.call("GET", "/conversations", query={"limit": limit, "offset": offset})
        return cast(list[ConversationSummary], jsonio.loads(page)["conversations"])

    async def conversation(self, conversation_id: str) -> Conversation:
        return cast(Conversation, jsonio.loads(await self._connection.call("GET", _conversation(conversation_id))))

    async def erase(self, conversation_id: str) -> None:
        await self._connection.call("DELETE", _conversation(conversation_id))

    async def aclose(self) -> None:
        if self._owns_http:
            await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _conversation(conversation_id: str) -> str:
    # A URL drops such a segment, which would turn erasing one conversation into erasing all.
    if not conversation_id.strip("."):
        raise ValueError(f"{conversation_id!r} is not a conversation's id.")
    return f"/conversations/{quote(conversation_id, safe='')}"
