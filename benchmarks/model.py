"""A model that costs almost nothing, and a receiver of callbacks, in a process of their own.

The user's message ends with the script: `@@steps,deltas,seconds between deltas@@`. Each paced delta is the time at
which it was sent, so a client can tell its lag.
"""

import asyncio
import sys
import time
from functools import cache

import orjson
import uvloop
from aiohttp import web

RADAR_RESULT = '{"sendAlert":false,"triggerMet":false,"confidence":0.5,"summary":"Nothing new."}'


def script(*, steps: int = 0, deltas: int = 20, pace: float = 0) -> str:
    return f"@@{steps},{deltas},{pace}@@"


def event(kind: str, **fields: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), orjson.dumps({"type": kind, **fields}))


def delta(text: str) -> bytes:
    return event("content_block_delta", index=0, delta={"type": "text_delta", "text": text})


def opening(block: dict[str, object]) -> bytes:
    message = {"id": "msg", "role": "assistant", "model": "bench", "content": [], "usage": {"input_tokens": 10}}
    return event("message_start", message=message) + event("content_block_start", index=0, content_block=block)


@cache
def closing(stop_reason: str) -> bytes:
    ending = event("message_delta", delta={"stop_reason": stop_reason}, usage={"output_tokens": 5})
    return event("content_block_stop", index=0) + ending + event("message_stop")


TEXT = opening({"type": "text", "text": ""})
WORD = delta("word ")


async def messages(request: web.Request) -> web.StreamResponse:
    body = b"".join([chunk async for chunk in request.content.iter_any()])
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    end = body.rfind(b"@@")
    if end < 0:
        await response.write_eof(TEXT + delta(RADAR_RESULT) + closing("end_turn"))
        return response
    steps, deltas, pace = body[body.rfind(b"@@", 0, end) + 2 : end].split(b",")
    if (taken := body.count(b'"tool_result"', end)) < int(steps):
        call = {"type": "tool_use", "id": f"call_{taken}", "name": "look_up", "input": {}}
        await response.write_eof(opening(call) + closing("tool_use"))
    elif not float(pace):
        await response.write_eof(TEXT + WORD * int(deltas) + closing("end_turn"))
    else:
        await response.write(TEXT)
        for _ in range(int(deltas)):
            await response.write(delta(f"{time.monotonic():.5f} "))
            await asyncio.sleep(float(pace))
        await response.write_eof(closing("end_turn"))
    return response


def serve(port: int) -> None:
    delivered = 0

    async def callbacks(request: web.Request) -> web.Response:
        nonlocal delivered
        if request.method == "POST" and (await request.json())["status"] == "COMPLETED":
            delivered += 1
        return web.json_response(delivered)

    app = web.Application()
    app.add_routes([web.post("/v1/messages", messages), web.route("*", "/callbacks", callbacks)])
    options = {"access_log": None, "print": None, "handler_cancellation": True, "backlog": 4096}
    web.run_app(app, host="127.0.0.1", port=port, loop=uvloop.new_event_loop(), **options)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
