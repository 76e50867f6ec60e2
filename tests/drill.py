"""The rollback drill, on real processes: `make drill`.

Two gateways take live traffic at 25%. Temporal is killed, and nobody helps. Only the model and Slack are stand-ins.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import httpx2
from redis import Redis

from tests.support import Cluster, Recorder
from tests.support.environment import as_user, isolate
from tests.support.waiting import async_wait_until
from turnkeep.store.keys import override
from turnkeep.testing import Reply, ScriptedModel
from turnkeep.testing.programs import find_program
from turnkeep.testing.servers import RedisServer, TemporalServer

KEY = override("chat")
TURNS_A_SECOND = 10
USERS = 500
FLIPS = 5
ROLLBACK_SECONDS = 30
SWITCH_SECONDS = 1
QUESTION = {"messages": [{"role": "user", "content": "Hello"}]}


@dataclass
class Turn:
    gateway: str
    sent_at: float
    path: str | None = None
    completed: bool | None = None
    """None while it is in flight."""


class Drill:
    def __init__(self, http, cluster, gateways, redis_url, temporal, slack):
        self.http = http
        self.cluster = cluster
        self.urls = [gateway.url for gateway in gateways]
        self.redis_url = redis_url
        self.temporal = temporal
        self.slack = slack
        self.turns = []
        self.passed = True

    def check(self, holds, claim):
        print(f"  {'ok  ' if holds else 'FAIL'} {claim}", flush=True)
        self.passed &= bool(holds)

    async def kill_switch(self):
        print(f"Kill switch: redis-cli SET {KEY} off, {FLIPS} times", flush=True)
        delays = []
        for _ in range(FLIPS):
            await self.redis_cli("SET", KEY, "100")
            await self.both_answer("workflow")
            typed_at = time.monotonic()
            await self.redis_cli("SET", KEY, "off")
            await self.both_answer("inline")
            delays.append(time.monotonic() - typed_at)
        took = ", ".join(f"{delay:.2f}" for delay in delays)
        self.check(max(delays) < SWITCH_SECONDS, f"both gateways answered inline after {took} s")

    async def rollback(self):
        print(f"Rollback: {TURNS_A_SECOND} turns a second at 25%, then Temporal is killed", flush=True)
        await self.turnkeep("canary", "start", "chat", "--stages", "25", "--baseline", "0", "-m", "Drill")
        traffic = asyncio.create_task(self.send_traffic())
        try:
            await async_wait_until(
                lambda: sum(t.path == "workflow" and t.completed is True for t in self.turns) >= 30, 90
            )
            over = [turn for turn in self.turns if turn.completed is not None]
            durable = sum(turn.path == "workflow" for turn in over)
            self.check(all(turn.completed for turn in over), f"{len(over)} turns succeeded, {durable} as workflows")

            with Redis.from_url(self.redis_url) as redis:
                self.check(redis.get(KEY) == b"25", "the healthy rollout was left alone")
                killed_at = time.monotonic()
                self.temporal.kill()
                await async_wait_until(lambda: redis.get(KEY) == b"off", 2 * ROLLBACK_SECONDS, message="the rollback")
            off_at = time.monotonic()
            self.check(off_at - killed_at < ROLLBACK_SECONDS, f"rolled back unaided after {off_at - killed_at:.1f} s")

            def later():
                return [turn for turn in self.turns if turn.sent_at > off_at + SWITCH_SECONDS][:100]

            await async_wait_until(lambda: sum(turn.completed is not None for turn in later()) == 100, 90)
        finally:
            traffic.cancel()
            await asyncio.wait([traffic])
        good = [turn for turn in later() if turn.path == "inline" and turn.completed]
        both = {turn.gateway for turn in good} == set(self.urls)
        self.check(len(good) == 100 and both, f"{len(good)} of the next 100 turns were inline and succeeded")
        hit = sum(turn.completed is not True for turn in self.turns if turn.sent_at <= off_at + SWITCH_SECONDS)
        print(f"       {hit} turns sent before that were refused, or are waiting for Temporal")

        alerts = [text for request in self.slack.requests if "rollback on chat" in (text := request.json()["text"])]
        self.check(len(alerts) == 1, f"Slack got {len(alerts)} rollback alert: {' '.join(alerts).splitlines()[-1:]}")
        print(f"\n{await self.turnkeep('flags', 'history', 'chat', '--limit', '2')}")
        print(await self.turnkeep("canary", "status", "chat", "--window", "10m"))

    async def send_traffic(self):
        async with asyncio.TaskGroup() as sending:
            for number in count():
                self.turns.append(turn := Turn(self.urls[number % 2], time.monotonic()))
                sending.create_task(self.take(turn, f"user-{number % USERS}"))
                await asyncio.sleep(1 / TURNS_A_SECOND)

    async def take(self, turn, user):
        try:
            response = await self.http.post(f"{turn.gateway}/api/claude", json=QUESTION, headers=as_user(user))
        except httpx2.TransportError:
            turn.completed = False
            return
        turn.path = response.headers.get("X-Dispatch-Path")
        _, done, data = response.text.rpartition("event: done\ndata: ")
        turn.completed = bool(done) and json.loads(data.partition("\n")[0])["status"] == "completed"

    async def both_answer(self, path):
        async def answers(url):
            headers = as_user(f"probe-{time.monotonic_ns()}")
            async with self.http.stream("POST", f"{url}/api/claude", json=QUESTION, headers=headers) as response:
                return response.headers.get("X-Dispatch-Path") == path

        await asyncio.gather(*(async_wait_until(lambda url=url: answers(url)) for url in self.urls))

    async def redis_cli(self, *command):
        program = find_program("redis-cli")
        process = await asyncio.create_subprocess_exec(
            program, "-u", self.redis_url, *command, stdout=asyncio.subprocess.PIPE
        )
        assert (await process.communicate())[0].strip() == b"OK"

    async def turnkeep(self, *arguments):
        process = self.cluster.run(*arguments, cwd=self.cluster.log_dir)
        await async_wait_until(lambda: process.exit_code is not None)
        assert process.exit_code == 0, process.logs
        return process.logs.rstrip()


async def run(*parts):
    async with httpx2.AsyncClient(timeout=60, trust_env=False, limits=httpx2.Limits(max_connections=None)) as http:
        drill = Drill(http, *parts)
        await drill.kill_switch()
        await drill.rollback()
        return drill.passed


def main():
    isolate(os.environ)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="turnkeep-drill-")))
        print("Starting Redis, Temporal and two gateways", flush=True)
        redis = stack.enter_context(RedisServer(folder / "redis"))
        temporal = stack.enter_context(TemporalServer(folder / "temporal"))
        model = stack.enter_context(ScriptedModel(lambda _: Reply("Hello from the drill.", delay=0.25)))
        slack = stack.enter_context(Recorder())
        env = {"REDIS_URL": redis.url, "TEMPORAL_ADDRESS": temporal.address, "SLACK_WEBHOOK_URL": slack.url}
        cluster = stack.enter_context(Cluster(folder / "logs", env | model.environment))
        gateways = [gateway.wait_ready() for gateway in [cluster.serve(wait=False) for _ in range(2)]]
        passed = False
        try:
            passed = asyncio.run(run(cluster, gateways, redis.url, temporal, slack))
        finally:
            for gateway in [] if passed else gateways:
                print(*[line for line in gateway.logs.splitlines() if '"level":"info"' not in line][-20:], sep="\n")
    print("\nThe drill passed." if passed else "\nThe drill failed.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
