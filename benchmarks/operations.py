"""What back ends and operators call."""

import asyncio
import resource
import subprocess
import sys
from functools import partial

import orjson
import psutil

from benchmarks.client import in_parallel, percentile_ms, until
from benchmarks.rig import APP, Deployment, Rig, Stopwatch, bare_environment, cpu_seconds
from benchmarks.turns import Rows
from turnkeep.testing.processes import free_port

READY = "Turnkeep is ready"
LISTINGS = {
    "conversations": "/api/claude/conversations",
    "runs": "/api/operator/runs",
    "runs, none matching": "/api/operator/runs?status=failed",
    "canary report, 24h": "/api/operator/surfaces/chat/report?window=24h",
    "canary report, 7d": "/api/operator/surfaces/chat/report?window=7d",
}


async def jobs(rig: Rig) -> Rows:
    """A burst of radar jobs from 20 senders, under the default cap of 10 analyses, until every result is delivered."""
    async with rig.deploy() as service:
        for count in (50, 500):
            yield await _burst(service, f"{rig.model_url}/callbacks", count)


async def _burst(service: Deployment, callbacks: str, count: int) -> dict[str, float]:
    async def delivered() -> int:
        async with service.http.get(callbacks) as response:
            return int(await response.text())

    async def start(number: int) -> float:
        body = {"radar_id": number, "execution_id": count, "user_id": number, "prompt": "Anything new?"}
        watch = Stopwatch()
        await service.call("POST", "/api/radar/start", service.back_end, orjson.dumps(body))
        return watch.seconds

    async def all_delivered() -> bool:
        return await delivered() >= before + count

    before, watch = await delivered(), Stopwatch()
    with service.metered(count) as cpu:
        waits = await in_parallel(start, count, 20)
        intake = {"jobs": count, "accept_ms": percentile_ms(waits), "accepted_per_s": count / watch.seconds}
        await until(all_delivered)
    return {**intake, "delivered_per_s": count / watch.seconds, **cpu}


async def listings(rig: Rig) -> Rows:
    """A first page, and the canary's report. Half of the turns are one user's conversations, the rest other users'."""
    limits = {"TURNKEEP_USER_REQUESTS_PER_MINUTE": 10**6, "WORKFLOW_DISPATCH_CHAT": 25}
    async with rig.deploy(**limits) as service:
        taken = 0

        async def take_turn(number: int) -> None:
            await service.turn(user="regular" if number % 2 else None, conversation_id=f"c{taken + number}")

        for count in (200, 2000):
            await in_parallel(take_turn, count - taken, 8)
            taken = count
            await asyncio.sleep(2)  # the canary's counts reach Redis in batches
            for name, path in LISTINGS.items():
                headers, waits = service.operator if "operator" in path else service.signed_in("regular"), []
                with service.metered(20) as cpu:
                    for _ in range(20):
                        watch = Stopwatch()
                        await service.call("GET", path, headers)
                        waits.append(watch.seconds)
                del cpu["temporal_cpu_ms"]
                yield {"stored_runs": count, "request": name, "answer_ms": percentile_ms(waits), **cpu}


def _timed(arguments: list[str], env: dict[str, str], folder: object) -> tuple[float, float]:
    before, watch = resource.getrusage(resource.RUSAGE_CHILDREN), Stopwatch()
    subprocess.run([sys.executable, "-m", "turnkeep", *arguments], env=env, cwd=folder, check=True, capture_output=True)
    seconds, after = watch.seconds, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


async def commands(rig: Rig) -> Rows:
    """From typing a command until it has ended, or `dev` is ready. The target for `flags kill` is under 500 ms."""
    async with rig.deploy() as service:
        run = partial(_timed, env=service.env, folder=rig.folder)
        try:
            for command in ("--help", "flags kill chat", "runs list"):
                walls, cpus = zip(*[run(command.split()) for _ in range(5)], strict=True)
                yield {"command": command, "wall_ms": percentile_ms(walls), "cpu_ms": percentile_ms(cpus)}
        finally:
            run(["flags", "clear", "chat"])  # the key is shared by every deployment
    for start in ("first", "next"):
        log, watch = rig.folder / f"dev-{start}.log", Stopwatch()
        arguments = ("dev", APP, "--port", free_port(), "--data-dir", rig.folder / "dev")
        dev = rig.spawn("turnkeep", *arguments, env=bare_environment(), log=log)
        try:
            await until(lambda log=log, dev=dev: READY in log.read_text() or dev.exit_code is not None)
            if READY not in log.read_text():
                raise RuntimeError(f"dev did not start: {log.read_text()[-2000:]}")
            row = {"command": f"dev, {start} start", "wall_ms": watch.seconds * 1000}
            family = [dev.pid, *(each.pid for each in psutil.Process(dev.pid).children(recursive=True))]
            yield row | {"cpu_ms": cpu_seconds(family) * 1000}
        finally:
            dev.stop(30)
