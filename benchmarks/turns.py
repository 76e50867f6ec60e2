"""What a chat turn costs as it grows."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from benchmarks.client import Streamed, in_parallel, percentile_ms, turn_body
from benchmarks.model import script
from benchmarks.rig import Deployment, Rig, Stopwatch

Rows = AsyncIterator[dict[str, Any]]

PATHS = {"workflow": 100, "inline": "off"}
SIZES = {"10 KB": 10_000, "100 KB": 100_000, "1 MB": 1_000_000, "10 MB": 10_000_000}
SENTENCE = 'She asked, "How is the portfolio doing?", and waited.\n'
MESSAGE_BYTES = 1000


async def steps(rig: Rig) -> Rows:
    """A turn with 1, 10 and 100 tool steps."""
    for path, share in PATHS.items():
        async with rig.deploy(WORKFLOW_DISPATCH_CHAT=share) as service:
            for count, repeats in ((1, 40), (10, 10), (100, 3)):
                with service.metered(repeats) as cpu:
                    turns = [await service.turn(script(steps=count)) for _ in range(repeats)]
                yield {"path": path, "steps": count, "turn_ms": percentile_ms(each.seconds for each in turns), **cpu}


def history_of(size: int) -> list[dict[str, str]]:
    text = (SENTENCE * MESSAGE_BYTES)[: MESSAGE_BYTES - 100]
    return [{"role": role, "content": text} for role in ("user", "assistant")] * (size // MESSAGE_BYTES // 2)


async def large_turns(service: Deployment, size: int, keeper: str) -> Any:
    """A function that takes one turn in a conversation of this size."""
    if keeper == "client":
        return partial(service.send, turn_body(script(), history_of(size)))
    take_turn = partial(service.turn, user=f"user-{size}", conversation_id="long")
    await take_turn(history=history_of(size))
    return take_turn


async def conversations(rig: Rig) -> Rows:
    """A turn in a conversation of 1 KB messages, which the client sends whole or the server keeps."""
    async with rig.deploy() as service:
        for keeper in ("client", "server"):
            for name, size in SIZES.items():
                take_turn, repeats = await large_turns(service, size, keeper), 20 if size < 10**6 else 5
                with service.metered(repeats) as cpu:
                    waits = [(await take_turn()).first_token for _ in range(repeats)]
                yield {"kept_by": keeper, "size": name, "first_token_ms": percentile_ms(waits), **cpu}


async def neighbours(rig: Rig) -> Rows:
    """The token lag of 10 streams, while another user takes two turns a second in a large conversation."""
    async with rig.deploy() as service:
        cases = [(keeper, name) for keeper in ("client", "server") for name in ("1 MB", "10 MB")]
        for keeper, name in [("client", "10 KB"), *cases]:
            take_turn = await large_turns(service, SIZES[name], keeper)
            others = asyncio.gather(*(service.turn(script(deltas=200, pace=0.02)) for _ in range(10)))
            while not others.done():
                await asyncio.gather(take_turn(), asyncio.sleep(0.5))
            lags = [lag for each in await others for lag in each.lags]
            shown = {
                f"lag_{label}_ms": percentile_ms(lags, at) for label, at in (("p50", 50), ("p99", 99), ("max", 100))
            }
            yield {"kept_by": keeper, "size": name, **shown}


async def paced_streams(service: Deployment, count: int) -> list[Streamed]:
    """Each has 200 deltas at 50 a second, and they begin over one second."""

    async def stream(number: int) -> Streamed:
        await asyncio.sleep(number / count)
        return await service.turn(script(deltas=200, pace=0.02))

    return await in_parallel(stream, count, count)


async def processes(rig: Rig) -> Rows:
    """Streams of 200 deltas, and then short turns, in one process and with the workers apart from the gateway."""
    for workers in (0, 2):
        async with rig.deploy(workers=workers) as service:
            for count in (10, 100):
                with service.metered(count) as cpu:
                    streams = await paced_streams(service, count)
                watch = Stopwatch()
                await in_parallel(lambda _: service.turn(), 200, count)
                yield {
                    "layout": f"gateway + {workers} workers" if workers else "one process",
                    "at_once": count,
                    "first_token_ms": percentile_ms(each.first_token for each in streams),
                    "lag_p99_ms": percentile_ms((lag for each in streams for lag in each.lags), 99),
                    **cpu,
                    "short_turns_per_s": 200 / watch.seconds,
                }


async def coalescing(rig: Rig) -> Rows:
    """A turn of 200 deltas at 50 a second, with and without TURNKEEP_COALESCE_MS=50."""
    for settings in ({}, {"TURNKEEP_COALESCE_MS": 50}):
        async with rig.deploy(**settings) as service:
            for count in (10, 100):
                with service.metered(count) as cpu:
                    streams = await paced_streams(service, count)
                yield {
                    "window_ms": settings.get("TURNKEEP_COALESCE_MS", 0),
                    "at_once": count,
                    "frames": sum(each.frames for each in streams) / count,
                    "bytes": sum(each.size for each in streams) / count,
                    "lag_p50_ms": percentile_ms(lag for each in streams for lag in each.lags),
                    **cpu,
                }
