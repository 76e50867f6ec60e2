"""Reading a request's body, within limits."""

import asyncio
from dataclasses import dataclass
from typing import Any

from fastapi import Request
from pydantic import BaseModel
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnkeep.contracts import jsonio
from turnkeep.contracts.errors import Refusal
from turnkeep.gateway.json_values import ValueCounter, most_values

MAX_BODY_BYTES = 32 * 1024 * 1024
SMALL_BODY_BYTES = 64 * 1024
"""The limit of every route that does not call `read_body`."""
MAX_ARRIVING_BYTES = 8 * MAX_BODY_BYTES
"""Of all the bodies that one gateway is still receiving. A small body is never refused for this."""
MAX_VALUES = 500_000
MAX_DEPTH = 128
PATIENCE_SECONDS = 10
SLOWEST_BYTES_PER_SECOND = 16 * 1024

_TOO_DEEP = f"The body nests deeper than {MAX_DEPTH} levels."
_SCOPE_KEY = "turnkeep.body"


class BodyLimits:
    """Middleware through which every body is read. FastAPI itself reads any amount, before it checks credentials."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.arriving = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = scope[_SCOPE_KEY] = _Body(self, receive)
        # No GET route reads a body, and a stream listens on `receive` for its client to leave.
        await self._app(scope, receive if scope.get("method") == "GET" else body.receive, send)


@dataclass(slots=True)
class _Body:
    shared: BodyLimits
    source: Receive
    limit: int = SMALL_BODY_BYTES
    is_read: bool = False

    async def receive(self) -> Message:
        if self.is_read:
            return await self.source()
        try:
            return {"type": "http.request", "body": await self.read(), "more_body": False}
        except ClientDisconnect:
            return {"type": "http.disconnect"}

    async def read(self) -> bytes:
        self.is_read = True
        chunks: list[bytes] = []
        size = counted = at_most = 0
        values, now = ValueCounter(), asyncio.get_running_loop().time
        deadline = now() + PATIENCE_SECONDS
        try:
            async with asyncio.timeout_at(deadline) as patience:
                while (message := await self.source())["type"] == "http.request":
                    chunks.append(chunk := message.get("body", b""))
                    size += len(chunk)
                    self.shared.arriving += len(chunk)
                    self.require_room(size)
                    at_most += most_values(chunk)
                    while at_most > MAX_VALUES and counted < len(chunks):
                        values.feed(chunks[counted])
                        counted += 1
                        _require_cheap_to_parse(values)
                        await asyncio.sleep(0)
                    if not message.get("more_body"):
                        return b"".join(chunks)
                    # A fast beginning buys no time for a trickle afterwards.
                    deadline = min(deadline + len(chunk) / SLOWEST_BYTES_PER_SECOND, now() + PATIENCE_SECONDS)
                    patience.reschedule(deadline)
        except TimeoutError:
            raise Refusal("request_timeout", "The body arrived too slowly.", retryable=True) from None
        finally:
            self.shared.arriving -= size
            chunks.clear()  # a refusal's traceback would keep them until the next collection
        raise ClientDisconnect

    def require_room(self, size: int) -> None:
        if size > self.limit:
            raise Refusal("body_too_large", f"The body is over the limit of {self.limit:,} bytes.")
        if size > SMALL_BODY_BYTES and self.shared.arriving > MAX_ARRIVING_BYTES:
            raise Refusal("overloaded", "This server is receiving as many large bodies as it can.", retry_after=2)


def _require_cheap_to_parse(values: ValueCounter) -> None:
    if values.depth > MAX_DEPTH:
        raise Refusal("invalid_request", _TOO_DEEP)
    if values.count > MAX_VALUES:
        raise Refusal("body_too_large", f"The body has more than {MAX_VALUES:,} JSON values.")


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    body: _Body = request.scope[_SCOPE_KEY]
    body.limit = limit
    if (declared := request.headers.get("content-length", "")).isdecimal():
        body.require_room(int(declared.lstrip("0") or 0))
    return await body.read()


def parse_json(body: bytes) -> Any:
    try:
        value = jsonio.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        if "depth" in str(error) or "deep" in str(error):
            raise Refusal("invalid_request", _TOO_DEEP) from None
        raise Refusal("invalid_json", f"The body is not valid JSON: {error}.") from None
    if jsonio.nests_deeper_than(value, MAX_DEPTH):
        raise Refusal("invalid_request", _TOO_DEEP)
    return value


def documented_body(model: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI entry of a body that its route reads itself."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": model.model_json_schema()}}}}
