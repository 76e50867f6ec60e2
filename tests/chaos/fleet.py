"""Redis, Temporal, two gateways and two workers, and the harm that can be done to them."""

import asyncio
import json
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager

from redis import Redis

from tests.chaos.evidence import CallId, Fault, Key, ToolRun
from tests.chaos.plans import GATEWAYS, WORKERS
from tests.chaos.stand_ins import PlannedModel, callback_receiver
from tests.jobs.sending import JOB_ENV
from tests.support import Cluster
from turnkeep.store import keys
from turnkeep.testing.processes import free_port
from turnkeep.testing.servers import RedisServer, TemporalServer

EXIT_SECONDS = 60
START_SECONDS = 4


@contextmanager
def open_fleet(folder, evidence, env=None, cluster_type=Cluster):
    with ExitStack() as stack:
        servers = {"redis": RedisServer(folder / "redis"), "temporal": TemporalServer(folder / "temporal")}
        for server in servers.values():
            stack.callback(server.kill)
            server.start()
        model = stack.enter_context(PlannedModel(evidence.runs))
        receiver = stack.enter_context(callback_receiver(evidence.runs))
        settings = JOB_ENV | {
            "REDIS_URL": servers["redis"].url,
            "TEMPORAL_ADDRESS": servers["temporal"].address,
            "CHAOS_LEDGER": folder / "ledger",
            "TURNKEEP_RADAR_CALLBACK_URL": receiver.url,
            "TURNKEEP_RADAR_CONCURRENCY": 20,
        }
        cluster = cluster_type(folder / "logs", model.environment | settings | (env or {}), app="tests.chaos.app:app")
        fleet = Fleet(stack.enter_context(cluster), servers, evidence)
        for process in [fleet.start(slot) for slot in (*GATEWAYS, *WORKERS)]:
            process.wait_ready()
        yield fleet
        evidence.mishaps += [
            f"The model refused a request: {each.rejection}" for each in model.requests if each.rejection
        ]


class Fleet:
    def __init__(self, cluster, servers, evidence):
        self.servers = servers
        self.processes = {}
        self._cluster = cluster
        self._evidence = evidence
        self._ports = {slot: free_port() for slot in GATEWAYS}
        self._starts = Counter()
        self._starting = {}
        self._busy = defaultdict(asyncio.Lock)

    def name(self, slot):
        return f"{slot}.{self._starts[slot]}"

    def start(self, slot):
        self._starts[slot] += 1
        env = {"CHAOS_PROCESS": self.name(slot), "ANTHROPIC_API_KEY": self.name(slot)}
        if slot in GATEWAYS:
            process = self._cluster.serve(
                worker=self._evidence.gateways_work, env=env, port=self._ports[slot], wait=False
            )
        else:
            process = self._cluster.worker(env=env, wait=False)
        process.log.with_name(self.name(slot)).symlink_to(process.log.name)
        self.processes[slot] = process
        return process

    async def strike(self, blow):
        """Returns once the target is back. A blow waits for the one before it on the same target."""
        async with self._busy[blow.target]:
            is_server = blow.target in self.servers
            fault = Fault(blow.kind, blow.target if is_server else self.name(blow.target), time.monotonic())
            self._evidence.faults.append(fault)
            await (self._restart(blow, fault) if is_server else self._harm(blow, fault))

    async def _restart(self, blow, fault):
        server = self.servers[blow.target]
        await asyncio.to_thread(server.kill)
        await asyncio.sleep(blow.seconds)
        await self._bring_up(blow.target, server.start)
        fault.ended = time.monotonic()

    async def _harm(self, blow, fault):
        process = self.processes[blow.target]
        self._expect_alive(blow.target)
        if blow.kind == "freeze":
            process.freeze()
            await asyncio.sleep(blow.seconds)
            process.thaw()
        elif blow.kind == "sigterm":
            process.terminate()
            try:
                code = await asyncio.to_thread(process.wait, EXIT_SECONDS)
            except AssertionError:
                code = "no exit"
            if code != 0:
                self._evidence.mishaps.append(f"{fault.target} answered SIGTERM with {code}")
        if blow.kind != "freeze":
            await asyncio.to_thread(process.kill)
        fault.ended = time.monotonic()
        if blow.kind != "freeze":
            await self._bring_up(blow.target, self.start(blow.target).wait_ready)

    async def _bring_up(self, target, until_ready):
        self._starting[target] = time.monotonic()
        await asyncio.to_thread(until_ready)
        del self._starting[target]

    async def catch_up(self):
        """Wait for each process that is slow to start."""
        while any(time.monotonic() - since > START_SECONDS for since in self._starting.values()):
            await asyncio.sleep(0.1)

    async def flip(self, flip):
        async with self._busy["redis"]:
            with self._redis() as redis:
                await asyncio.to_thread(redis.set, keys.override(flip.surface), flip.value)

    def read_keys(self):
        with self._redis() as redis:
            names = redis.keys()
            described = redis.pipeline(transaction=False)
            for name in names:
                described.pttl(name).hgetall(name)
            replies = described.execute(raise_on_error=False)
        return [
            Key(name, ttl >= 0, {each: fields[each] for each in ("phase", "live") if each in fields})
            for name, ttl, reply in zip(names, replies[::2], replies[1::2], strict=True)
            if ttl != -2
            for fields in [reply if isinstance(reply, dict) else {}]
        ]

    def collect(self):
        """Add the tools' ledger to the evidence, and whatever ended by itself."""
        for slot in self.processes:
            self._expect_alive(slot)
        ledger, latest = self._cluster.env["CHAOS_LEDGER"], {}
        for line in map(json.loads, ledger.read_text().splitlines() if ledger.exists() else ()):
            call, process = CallId.parse(line["call"]), line["process"]
            if line["stage"] == "began":
                latest[call, process] = ToolRun(call, line["tool"], line["key"], line["at"], process)
                self._evidence.runs[call.run].tool_runs.append(latest[call, process])
            else:
                latest[call, process].ended = True

    def _expect_alive(self, slot):
        if (code := self.processes[slot].exit_code) is not None:
            self._evidence.mishaps.append(f"{self.name(slot)} ended by itself with {code}")

    def _redis(self):
        return Redis.from_url(self.servers["redis"].url, protocol=2, decode_responses=True, encoding_errors="replace")
