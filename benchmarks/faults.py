"""How long a user waits when something goes wrong."""

import asyncio
import os
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

from benchmarks.client import percentile_ms, turn_body, until
from benchmarks.model import script
from benchmarks.rig import APP, Rig, Stopwatch
from benchmarks.turns import Rows
from turnkeep.testing import Hold, ScriptedModel, Text
from turnkeep.testing.processes import HOST, free_port

ADDED_ROUND_TRIP_SECONDS = 0.02


async def read_until(response: aiohttp.ClientResponse, event: str) -> None:
    async for line in response.content:
        if line == f"event: {event}\n".encode():
            return
    raise RuntimeError(f"The stream ended with no {event}.")


async def recovery(rig: Rig) -> Rows:
    """From a worker's death mid-answer until the client has `rewind`, with a spare worker running."""
    for fault in (signal.SIGKILL, signal.SIGSTOP):
        for activity, slice_seconds in (("local", 180), ("regular", 0)):
            async with rig.deploy(workers=1, TURNKEEP_SLICE_SECONDS=slice_seconds) as service:
                body = turn_body(script(deltas=3000, pace=0.02))
                async with await service.open("POST", "/api/claude", service.signed_in("ada"), body) as response:
                    await read_until(response, "text")
                    log = rig.folder / f"spare-{fault.name}-{activity}.log"
                    rig.callback((spare := rig.spawn("turnkeep", "worker", APP, env=service.env, log=log)).kill)
                    await until(lambda log=log: "worker_started" in log.read_text())
                    os.kill(service.pids["turnkeep"][1], fault)
                    watch = Stopwatch()
                    await read_until(response, "rewind")
                    yield {"fault": fault.name, "in_activity": activity, "recovery_s": watch.seconds}
                    spare.kill()


async def stopping(rig: Rig) -> Rows:
    """From a cancel until the model's connection closes, and from a request until its 503 when Temporal hangs."""
    with ScriptedModel(lambda request: Text("a", Hold()) if request.user_text == "hold" else "Hi") as model:
        async with rig.deploy(workers=1, ANTHROPIC_BASE_URL=model.url) as service:
            user, waits = service.signed_in("ada"), []
            for number in range(10):
                body = turn_body("hold", run_id=f"r{number}")
                async with await service.open("POST", "/api/claude", user, body) as response:
                    await read_until(response, "text")
                    began = time.monotonic()
                    await service.call("POST", f"/api/claude/runs/r{number}/cancel", user)
                    await until(model.requests[-1].closed.is_set)
                    waits.append(model.requests[-1].closed_at - began)
            yield {"case": "cancel, slowest of 10", "ms": percentile_ms(waits, 100)}

            rig.temporal.freeze()
            try:
                watch = Stopwatch()
                async with service.http.post(
                    f"{service.url}/api/claude", headers=user, data=turn_body("hi")
                ) as refused:
                    yield {"case": f"Temporal hangs, {refused.status}", "ms": watch.seconds * 1000}
            finally:
                rig.temporal.thaw()


@asynccontextmanager
async def distant(port: int) -> AsyncIterator[int]:
    """A port that leads to `port`, with replies held back."""
    loop = asyncio.get_running_loop()

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
        due: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def deliver() -> None:
            while True:
                at, data = await due.get()
                await asyncio.sleep(at - loop.time())
                sink.write(data)

        delivering = asyncio.create_task(deliver())
        with suppress(OSError):
            while data := await source.read(65536):
                due.put_nowait((loop.time() + delay, data))
        delivering.cancel()
        sink.close()

    async def link(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        replies, server = await asyncio.open_connection(HOST, port)
        await asyncio.gather(copy(requests, server, 0), copy(replies, client, ADDED_ROUND_TRIP_SECONDS))

    async with await asyncio.start_server(link, HOST, near := free_port()):
        yield near


async def latency(rig: Rig) -> Rows:
    """A turn of 1,000 deltas at 500 a second, with Redis near and with 20 ms added to each round trip."""
    async with distant(rig.redis.port) as far:
        for name, port in (("near", rig.redis.port), ("20 ms away", far)):
            async with rig.deploy(REDIS_URL=f"redis://{HOST}:{port}") as service:
                turns = [await service.turn(script(deltas=1000, pace=0.002)) for _ in range(3)]
                yield {"redis": name, "turn_ms": percentile_ms(each.seconds for each in turns)}
