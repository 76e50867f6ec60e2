"""What it costs to read a stream again, and to wait on one."""

import asyncio

from benchmarks.client import in_parallel, percentile_ms, turn_body
from benchmarks.model import script
from benchmarks.rig import Rig
from benchmarks.turns import Rows

RUNS = 100
IDLE_SECONDS = 10
"""Each idle stream gets one keep-alive comment in this time."""


async def resume(rig: Rig) -> Rows:
    """Reading a finished run from its first frame. Its deltas came 1 ms apart, so most were stored one by one."""
    async with rig.deploy() as service:
        counts, headers = (1000, 10_000), service.signed_in("reader")
        await asyncio.gather(
            *(service.turn(script(deltas=count, pace=0.001), user="reader", run_id=str(count)) for count in counts)
        )
        for count in counts:
            with service.metered(20) as cpu:
                reads = [await service.stream("GET", f"/api/claude/runs/{count}/stream", headers) for _ in range(20)]
            assert all(each.frames > count for each in reads)
            yield {"frames": count, "resume_ms": percentile_ms(each.seconds for each in reads), **cpu}


async def idle(rig: Rig) -> Rows:
    """Readers of 100 live runs whose model is silent, on one `serve` process. The target is under 500 MB."""
    async with rig.deploy() as service:
        users = [service.signed_in(f"user-{number}") for number in range(RUNS)]
        body, held = turn_body(script(deltas=1, pace=600), run_id="quiet"), []

        async def attach(number: int) -> None:
            if len(held) < RUNS:
                held.append(await service.open("POST", "/api/claude", users[number], body))
            else:
                held.append(await service.open("GET", "/api/claude/runs/quiet/stream", users[number % RUNS]))

        try:
            await in_parallel(attach, RUNS, 10)
            for count in (500, 5000):
                await in_parallel(attach, count - len(held), 50)
                with service.metered(IDLE_SECONDS) as cpu:
                    await asyncio.sleep(IDLE_SECONDS)
                assert not any(each.content.is_eof() or each.content.exception() for each in held)
                yield {"readers": count, "rss_mb": service.rss_mb, "turnkeep_cpu_ms_per_s": cpu["turnkeep_cpu_ms"]}
        finally:
            for response in held:
                response.close()
        # Their workflows would otherwise time out during the next benchmark.
        await in_parallel(lambda n: service.call("POST", "/api/claude/runs/quiet/cancel", users[n]), RUNS, 10)
