"""Records what this release stores: `python -m tests.upgrades.record v2`.

Run it for a release that changes a workflow or a stored format. The folders of earlier releases stay as they are.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

from redis import Redis
from temporalio.client import Client

from tests.support import OPERATOR_TOKEN, Cluster, Recorder, async_wait_until
from tests.support.chat import ChatClient, http_session
from tests.support.environment import isolate
from tests.upgrades.app import CALLBACK_SECRET, script
from tests.upgrades.samples import DEPLOYMENT, dump_history, dump_redis
from turnkeep.contracts.runs import RunRef
from turnkeep.contracts.schedules import FIRING_WORKFLOW
from turnkeep.contracts.workflows import SMOKE_WORKFLOW
from turnkeep.store.keys import Keys
from turnkeep.testing import Hold, Pause, ScriptedModel
from turnkeep.testing.servers import RedisServer, TemporalServer

OPERATOR = {"Authorization": f"Bearer {OPERATOR_TOKEN}"}
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA" * 256}}
ENDED_TURNS = ("quick", "long", "sliced", "approval", "cancelled", "failed", "inline")
ENDED_JOBS = ("plain", "queued", "retried-delivery")
PATIENCE = 120


class Scenes:
    def __init__(self, chat, redis):
        self.chat = chat
        self.operator = chat.acting_as(headers=OPERATOR)
        self.redis = redis

    async def operate(self, method, path, **body):
        status, answer = await self.operator.call(method, path, json=body)
        assert status < 300, answer

    async def start_job(self, name, prompt="Did it rise?"):
        body = {"radar_id": "watch", "execution_id": name, "user_id": "ada", "prompt": prompt}
        assert (await self.chat.call("POST", "/api/radar/start", json=body))[0] == 202

    async def until_stored(self, pattern, field=None, value=None):
        def is_stored():
            return any(not field or self.redis.hget(key, field) == value for key in self.redis.keys(pattern))

        await async_wait_until(is_stored, PATIENCE, interval=0.1, message=f"{pattern} {field} {value}")

    async def turns_that_end(self):
        chat, asked = self.chat, [{"role": "user", "content": [PICTURE, {"type": "text", "text": "quote é 😀"}]}]
        await chat.turn("", messages=asked, run_id="quick", conversation_id="talk", context={"plan": "pro"})
        await chat.turn("pause", run_id="long")
        await chat.turn("refuse", run_id="failed")
        await chat.turn("hi", run_id="erased", conversation_id="erased")
        await chat.call("DELETE", "/api/claude/conversations/erased")
        await (await chat.start("hang", run_id="cancelled")).until("text")
        await chat.cancel("cancelled")

        waiting = await (await chat.start("order", run_id="approval")).until("approval")
        await self.until_stored("*:run:approval", "phase", "waiting")
        # The canary keeps a key for a run that takes over an hour.
        self.redis.hincrby(Keys(DEPLOYMENT).run(RunRef("chat", "ada", "approval")).record, "created", -7_200_000)
        await chat.answer("approval", "call_0")
        await waiting.finish()
        assert (await chat.call("POST", "/api/internal/workflow-smoke"))[0] == 200

    async def jobs_that_end(self):
        for name in ("plain", "retried-delivery"):
            await self.start_job(name, "quote")
            await self.until_stored(f"*:run:{name}", "delivery", "delivered")
        await self.start_job("rejected")
        await self.until_stored("*:run:rejected", "delivery", "undelivered")

        await self.operate("POST", "/api/radar/pause")
        await self.start_job("queued")
        await self.until_stored("*:kept:queue")
        await self.operate("POST", "/api/radar/resume")
        await self.until_stored("*:run:queued", "delivery", "delivered")

        schedule = {"radar_id": "often", "user_id": "ada", "prompt": "Did it rise?", "cron": "@every 3s"}
        assert (await self.chat.call("POST", "/api/radar/schedules", json=schedule))[0] == 201
        await self.until_stored("*:often:run:*Z", "delivery", "delivered")
        await self.operate("DELETE", "/api/radar/schedules/often")

    async def runs_in_flight(self):
        await self.operate("POST", "/api/operator/surfaces/chat/kill", reason="A drill")
        await async_wait_until(self._goes_inline, interval=0.5)
        await self.chat.turn("quote", run_id="inline")
        await (await self.chat.start("hang", run_id="inline-mid-answer")).until("text")
        await self.operate("PUT", "/api/operator/surfaces/chat/override", value="100")
        await async_wait_until(lambda: self._goes_inline(False), interval=0.5)

        await (await self.chat.start("quote hang", run_id="mid-answer", conversation_id="open")).until("text")
        await (await self.chat.start("slow_pay", run_id="mid-tool")).until("data")
        await (await self.chat.start("slow_read", run_id="mid-repeatable-tool")).until("data")
        await self.chat.start("order", run_id="waiting")
        await self.until_stored("*:run:waiting", "phase", "waiting")

        await self.start_job("undelivered")
        await self.until_stored("*:run:undelivered:result")
        await async_wait_until(lambda: self.redis.zcard(Keys(DEPLOYMENT).kept("job-radar", "undelivered")) == 2)
        await self.start_job("job-mid-tool", "slow_read")
        await self.until_stored("*:run:job-mid-tool:journal")
        await self.start_job("job-in-queue")
        await self.until_stored("*:kept:queue")

    async def _goes_inline(self, wanted=True):
        stream = await self.chat.acting_as("bob").turn("hi")
        return (stream.headers["x-dispatch-path"] == "inline") == wanted

    async def control_plane(self):
        await self.operate("POST", "/api/operator/surfaces/radar/rollout/start", stages=["50", "100"], baseline="0s")
        for pattern in ("*:overdue:*", "*:unsent", "*:review-radar", "*:rate-alerts"):
            await self.until_stored(pattern)

    async def answers(self):
        """What the API says of all that has ended."""
        paths = [f"/api/claude/runs/{run}" for run in ENDED_TURNS] + ["/api/claude/conversations/talk"]
        paths += [f"/api/radar/status?id=watch&execution_id={name}" for name in ENDED_JOBS]
        streams = {run: (await (await self.chat.resume(run)).finish()).raw.decode() for run in ENDED_TURNS}
        return {"json": {path: (await self.chat.call("GET", path))[1] for path in paths}, "streams": streams}


def receiver():
    refusals = {"retried-delivery": [503], "rejected": [400], "undelivered": [503] * 100}

    def answer(request):
        left = refusals.get(request.json()["execution_id"])
        return left.pop() if left else 200

    return Recorder(answer)


async def histories(address):
    """Each named after its run. A schedule's firings are all alike, so one is kept."""
    client, found = await Client.connect(address), {}
    listed = [each async for each in client.list_workflows()]
    for each in sorted(listed, key=lambda each: each.start_time):
        if each.workflow_type in (SMOKE_WORKFLOW, FIRING_WORKFLOW):
            name = each.workflow_type.removeprefix("turnkeep.")
        else:
            _, surface, _, run_id, _ = each.id.split(":")
            if re.search(r"\d", run_id) and each.close_time:
                continue
            name = f"{surface}-{run_id}"
            name += "-resumed" * (name in found)
        found.setdefault(name, dump_history(await client.get_workflow_handle(each.id).fetch_history()))
    return found


async def record(scratch):
    with ExitStack() as stack:
        enter = stack.enter_context
        redis_server, temporal = enter(RedisServer(scratch / "redis")), enter(TemporalServer(scratch / "temporal"))
        model = enter(ScriptedModel(script({"pause": Pause(3), "hang": Hold(ping_every=1)})))
        env = model.environment | {
            "REDIS_URL": redis_server.url,
            "TEMPORAL_ADDRESS": temporal.address,
            "TURNKEEP_DEPLOYMENT": DEPLOYMENT,
            "TURNKEEP_CALLBACK_URL": enter(receiver()).url,
            "TURNKEEP_CALLBACK_SECRET": CALLBACK_SECRET,
            "TURNKEEP_RADAR_CONCURRENCY": 1,
            "SLACK_WEBHOOK_URL": enter(Recorder(503)).url,
            "SLOW_TOOLS_HANG": 1,
        }
        cluster = enter(Cluster(scratch / "logs", env, app="tests.upgrades.app:app"))
        redis = enter(Redis.from_url(redis_server.url, protocol=2, decode_responses=True))
        async with http_session() as http:
            slicing = cluster.serve(env={"TURNKEEP_SLICE_SECONDS": 0})
            await ChatClient(http, slicing.url).turn("quote quote", run_id="sliced")
            slicing.stop()

            gateway = cluster.serve()
            scenes = Scenes(ChatClient(http, gateway.url), redis)
            await scenes.turns_that_end()
            await scenes.jobs_that_end()
            await scenes.runs_in_flight()
            files = {"answers": await scenes.answers()}
            await scenes.control_plane()
            gateway.kill()
        files["redis"] = dump_redis(redis)
        return files | {f"histories/{name}": each for name, each in (await histories(temporal.address)).items()}


def anonymous(text):
    """Temporal and the fleet name a process by its host and pid."""
    host = re.escape(socket.gethostname())
    text = re.sub(rf"\d+@{host}|{host}:\d+:\w+|\b{host}\b", "a-process", text)
    assert not any(str(path) in text for path in (Path.cwd(), Path.home(), tempfile.gettempdir()))
    return text


def main():
    parser = argparse.ArgumentParser("python -m tests.upgrades.record", description=__doc__)
    parser.add_argument("release", nargs="?", default="v1")
    parser.add_argument("--replace", action="store_true", help="record again a release that has not shipped")
    options = parser.parse_args()
    folder = Path(__file__).parent / options.release
    if not re.fullmatch(r"v\d+", options.release):
        parser.error("a release is named like v2")
    if folder.exists() and not options.replace:
        parser.error(f"{options.release} is recorded. Name a new release, or pass --replace if it has not shipped")
    isolate(os.environ)
    with tempfile.TemporaryDirectory() as scratch:
        files = asyncio.run(record(Path(scratch)))
    texts = {name: anonymous(json.dumps(content, indent=1, ensure_ascii=False)) for name, content in files.items()}
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "histories").mkdir(parents=True)
    for name, text in texts.items():
        (folder / f"{name}.json").write_text(text + "\n")
    print(f"Recorded {len(files['redis']['keys'])} keys and {len(files) - 2} histories in {options.release}.")


if __name__ == "__main__":
    main()
