"""`python -m tests.burst`: signed jobs all at once, each twice, with a worker killed midway.

The model answers 429 to any call above the cap. Redis, Temporal, the gateway and two workers are real processes.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web
from standardwebhooks import Webhook

from tests.jobs.sending import CALLBACK_SECRET, JOB_ENV, RESULT, radar, signature
from tests.support import Cluster, async_wait_until
from tests.support.environment import isolate
from turnkeep.testing import Reply, wire
from turnkeep.testing.processes import HOST, free_port
from turnkeep.testing.seen import SeenRequest
from turnkeep.testing.servers import RedisServer, TemporalServer

CONNECTIONS = 400
USERS = 20


class Outside:
    """The model and the receiver of callbacks."""

    def __init__(self, cap, model_seconds):
        self.cap, self.model_seconds = cap, model_seconds
        self.open_calls = self.most_open_calls = self.calls = self.refused = 0
        self.first_call_at, self.result_at = {}, {}
        self.results = defaultdict(set)

    async def model(self, http):
        body = await http.json()
        request = SeenRequest("anthropic", body["model"], {}, body)
        self.calls += 1
        self.first_call_at.setdefault(request.user_text, time.monotonic())
        if self.open_calls >= self.cap:
            self.refused += 1
            return web.json_response({"type": "error", "error": {"type": "rate_limit_error"}}, status=429)
        self.open_calls += 1
        self.most_open_calls = max(self.most_open_calls, self.open_calls)
        try:
            await asyncio.sleep(self.model_seconds)
        finally:
            self.open_calls -= 1
        # Every call answers differently, so a job that was analysed twice would show as a conflict.
        reply = Reply(json.dumps(RESULT | {"summary": f"Answered at {time.monotonic_ns()}."}))
        events = b"".join(wire.encode_event(event, "anthropic") for event in wire.events_of(reply, request))
        return web.Response(body=events, content_type="text/event-stream")

    async def callback(self, http):
        body = await http.read()
        name = Webhook(CALLBACK_SECRET).verify(body, dict(http.headers))["radar_id"]
        self.results[name].add((http.headers["webhook-id"], body))
        self.result_at.setdefault(name, time.monotonic())
        return web.Response(status=204)

    async def listen(self):
        app, port = web.Application(), free_port()
        app.add_routes([web.post("/v1/messages", self.model), web.post("/results", self.callback)])
        self.runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        await self.runner.setup()
        await web.TCPSite(self.runner, HOST, port, backlog=1024).start()
        return f"http://{HOST}:{port}"


class Sender:
    """Like QStash, it delivers until it gets a 2xx. It waits a second at most, whatever Retry-After asks."""

    def __init__(self, http, url):
        self.http, self.url = http, url
        self.statuses, self.latencies, self.accepted_at = Counter(), [], {}
        self.connections = asyncio.Semaphore(CONNECTIONS)

    async def deliver(self, name, user):
        body = json.dumps(radar(radar_id=name, user_id=user, prompt=name)).encode()
        while True:
            async with self.connections:
                signed, began = {"Upstash-Signature": signature(body)}, time.monotonic()
                async with self.http.post(f"{self.url}/api/radar/run", data=body, headers=signed) as response:
                    text = await response.text()
            self.statuses[json.loads(text)["error"]["code"] if response.status == 503 else response.status] += 1
            if response.ok:
                self.latencies.append(time.monotonic() - began)
                self.accepted_at.setdefault(name, time.monotonic())
                return
            assert response.status == 503, text
            await asyncio.sleep(1)


def cpu_seconds(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def spread(seconds):
    ordered = sorted(seconds)
    picks = {"p50": 0.5, "p95": 0.95, "max": 1}
    return {name: round(ordered[int(share * (len(ordered) - 1))] * 1000) for name, share in picks.items()}


async def burst(folder, count, options):
    outside = Outside(options.cap, options.model_seconds)
    url = await outside.listen()
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder / "redis"))
        temporal = stack.enter_context(TemporalServer(folder / "temporal"))
        env = JOB_ENV | {
            "REDIS_URL": redis.url,
            "TEMPORAL_ADDRESS": temporal.address,
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "stand-in",
            "TURNKEEP_RADAR_CALLBACK_URL": f"{url}/results",
            "TURNKEEP_RADAR_CONCURRENCY": options.cap,
            "WORKFLOW_DISPATCH_RADAR": "100",
        }
        cluster = stack.enter_context(Cluster(folder / "logs", env))
        gateway, worker, doomed = cluster.serve(worker=False, wait=False), *(cluster.worker(wait=False) for _ in "ab")
        for process in cluster.processes:
            process.wait_ready()
        pids = {"gateway": gateway.pid, "worker": worker.pid, "killed worker": doomed.pid}
        pids |= {"temporal": temporal.pid, "redis": redis.pid}
        before, after = {name: cpu_seconds(pid) for name, pid in pids.items()}, {}

        async def kill_midway():
            await async_wait_until(lambda: len(outside.results) >= count / 2, patience)
            after["killed worker"] = cpu_seconds(doomed.pid)
            doomed.kill()

        patience, began = 120 + count, time.monotonic()
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
            sender = Sender(http, gateway.url)
            copies = [sender.deliver(f"radar-{n}", f"user-{n % USERS}") for n in range(count) for _ in range(2)]
            await asyncio.gather(kill_midway(), *copies)
        while len(outside.results) < count and time.monotonic() - began < patience:
            await asyncio.sleep(0.05)
        seconds = time.monotonic() - began
        cpu = {name: (after.get(name) or cpu_seconds(pid)) - before[name] for name, pid in pids.items()}
    await outside.runner.cleanup()

    waits = [max(0, at - sender.accepted_at[name]) for name, at in outside.first_call_at.items()]
    statuses = [json.loads(body)["status"] for results in outside.results.values() for _, body in results]
    return {
        "jobs": count,
        "results": len(outside.results),
        "lost": count - len(outside.results),
        "conflicting": sum(len(results) > 1 for results in outside.results.values()),
        "failed": len(statuses) - statuses.count("COMPLETED"),
        "cap": options.cap,
        "most_at_once": outside.most_open_calls,
        "calls_over_the_cap": outside.refused,
        "model_calls": outside.calls,
        "answers": {str(name): times for name, times in sender.statuses.items()},
        "acknowledgement_ms": spread(sender.latencies),
        "queue_ms": spread(waits),
        "seconds": round(seconds, 1),
        "ms_per_job": round(seconds / count * 1000, 1),
        "cpu_ms_per_job": round(sum(cpu.values()) / count * 1000, 1),
        "cpu_ms_per_job_by_process": {name: round(used / count * 1000, 1) for name, used in cpu.items()},
    }


def problems(report, first):
    found = [
        f"{report[name]} {name}" for name in ("lost", "conflicting", "failed", "calls_over_the_cap") if report[name]
    ]
    if report["jobs"] > first["jobs"] and report["ms_per_job"] > 1.2 * first["ms_per_job"]:
        found.append(f"over 20% more time per job than with {first['jobs']} jobs")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[200], help="Later sizes are compared with the first.")
    parser.add_argument("--cap", type=int, default=10)
    parser.add_argument("--model-seconds", type=float, default=0.5)
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the data and logs.")
    options = parser.parse_args()
    isolate(os.environ)
    reports, failed = [], False
    with tempfile.TemporaryDirectory() as scratch:
        for number, count in enumerate(options.jobs):
            reports.append(asyncio.run(burst(Path(options.keep or scratch, str(number)), count, options)))
            for name, value in reports[-1].items():
                print(f"{name.replace('_', ' '):28}{json.dumps(value)}")
            found = problems(reports[-1], reports[0])
            print(f"FAILED: {', '.join(found)}\n" if found else "PASSED\n", flush=True)
            failed |= bool(found)
    sys.exit(failed)


if __name__ == "__main__":
    main()
