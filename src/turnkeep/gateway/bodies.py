"""Reading a request's body, within limits."""

import asyncio
from typing import Any

from fastapi import Request
from pydantic import BaseModel

from turnkeep.contracts import jsonio
from turnkeep.contracts.errors import Refusal

MAX_BODY_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 128
PATIENCE_SECONDS = 10
SLOWEST_BYTES_PER_SECOND = 16 * 1024


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    too_large = f"The body is over the limit of {limit:,} bytes."
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise Refusal("body_too_large", too_large)
    chunks, size = [], 0
    deadline = asyncio.get_running_loop().time() + PATIENCE_SECONDS
    try:
        async with asyncio.timeout_at(deadline) as scope:
            async for chunk in request.stream():
                chunks.append(chunk)
                size += len(chunk)
                if size > limit:
                    raise Refusal("body_too_large", too_large)
                if size > SLOWEST_BYTES_PER_SECOND:
                    scope.reschedule(deadline + size / SLOWEST_BYTES_PER_SECOND)
    except TimeoutError:
        raise Refusal("request_timeout", "The body arrived too slowly.", retryable=True) from None
    return b"".join(chunks)


def parse_json(body: bytes) -> Any:
    too_deep = f"The body nests deeper than {MAX_DEPTH} levels."
    try:
        value = jsonio.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        if "depth" in str(error) or "deep" in str(error):
            raise Refusal("invalid_request", too_deep) from None
        raise Refusal("invalid_json", f"The body is not valid JSON: {error}.") from None
    if jsonio.nests_deeper_than(value, MAX_DEPTH):
        raise Refusal("invalid_request", too_deep)
    return value


def documented_body(model: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI entry of a body that its route reads itself."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": model.model_json_schema()}}}}
