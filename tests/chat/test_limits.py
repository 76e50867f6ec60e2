import asyncio

import pytest
from redis import Redis

from tests.chat.conftest import INLINE
from tests.chat.test_dispatch import KILL_KEY
from tests.support import async_wait_until
from tests.support.chat import ChatClient
from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.telemetry import Fault
from turnkeep.testing import Hold, Text, ToolCall
from turnkeep.testing.servers import RedisServer


def refusal(stream):
    return stream.status, stream.error["code"], int(stream.headers["retry-after"]) > 0


async def test_concurrent_turns_are_capped_across_gateways(serve_on_path, model):
    one, two = [await serve_on_path(TURNKEEP_USER_CONCURRENCY=1) for _ in range(2)]
    model.on("long", Text("a", hold := Hold()))
    live = await one.start("long", run_id="r")
    assert refusal(await two.start("hi")) == (429, "too_many_turns", True)
    assert (await two.start("long", run_id="r")).status == 200
    assert (await two.acting_as("bob").turn("hi")).outcome == "completed"
    hold.release()
    await live.finish()
    assert (await two.turn("hi")).outcome == "completed"


async def test_the_request_rate_is_capped_across_gateways_and_attaching_is_free(serve):
    one, two = [await serve(worker=False, TURNKEEP_USER_REQUESTS_PER_MINUTE=2, **INLINE) for _ in range(2)]
    for chat, run_id in ((one, "a"), (two, "a"), (one, "a"), (two, "b"), (one, "b")):
        assert (await chat.turn("hi", run_id=run_id)).outcome == "completed"
    assert refusal(await one.start("hi")) == (429, "rate_limited", True)


async def test_a_full_process_sheds_new_turns_only(serve_on_path, model):
    chat = await serve_on_path(TURNKEEP_MAX_RUNS=1)
    model.on("long", Text("a", Hold()))
    await (await chat.start("long", run_id="r")).until("text")
    assert refusal(await chat.acting_as("bob").start("hi")) == (503, "overloaded", True)
    assert (await chat.start("long", run_id="r")).status == 200


async def test_new_runs_are_refused_before_redis_is_full(serve, tmp_path):
    with RedisServer(tmp_path, options=["--maxmemory", "12mb"]) as server, Redis.from_url(server.url) as redis:
        chat = await serve(worker=False, REDIS_URL=server.url, TURNKEEP_USER_REQUESTS_PER_MINUTE=1000, **INLINE)
        streams = [await chat.turn("x" * 400_000, conversation_id=f"c{n}") for n in range(40)]
        assert {stream.error["code"] if stream.error else stream.outcome for stream in streams} == {
            "completed",
            "claim_unavailable",
        }
        assert redis.set(KILL_KEY, "off")
        redis.config_set("maxmemory", redis.info("memory")["used_memory"] + 500_000)
        await async_wait_until(lambda: [fault.kind for fault in chat.service.emitted(Fault)] == ["redis_nearly_full"])
        assert (await chat.start("hi")).status == 503 and (await chat.resume(streams[0].run_id)).status == 200


async def test_production_refuses_a_redis_that_evicts(serve, tmp_path):
    evicting = RedisServer(tmp_path, options=["--maxmemory", "50mb", "--maxmemory-policy", "volatile-lru"])
    with evicting as server, pytest.raises(SetupError, match="noeviction"):
        await serve(REDIS_URL=server.url)


async def test_a_thousand_streams_need_no_more_connections(fleet, http, model, redis, redis_proxy):
    model.on("long", *[Text("a", hold := Hold(), "b")] * 50)
    fleet.env |= {"TURNKEEP_ENV": "staging"}
    worker = fleet.worker(wait=False)
    chat = ChatClient(http, fleet.serve(worker=False, env={"REDIS_URL": redis_proxy.url}).url)
    worker.wait_ready()
    users = [chat.acting_as(f"user{n}") for n in range(50)]
    streams = await asyncio.gather(*(user.start("long", run_id="r") for user in users))
    streams += await asyncio.gather(*(user.resume("r") for user in users for _ in range(19)))
    await asyncio.gather(*(stream.until("text") for stream in streams))

    redis.set(KILL_KEY, "off")

    async def goes_inline():
        return (await chat.turn("hi")).headers["x-dispatch-path"] == "inline"

    await async_wait_until(goes_inline, interval=0.3)
    assert redis_proxy.connections <= 11
    hold.release()
    await asyncio.gather(*(stream.finish() for stream in streams))
    assert len(streams) == 1000 and {(stream.outcome, stream.text) for stream in streams} == {("completed", "ab")}


async def test_a_hundred_steps_over_800_kb_leave_a_small_history(serve, model, workflows):
    chat = await serve(TURNKEEP_SLICE_SECONDS=0)
    model.on("go", *[ToolCall("quote", {"symbol": "A"})] * 99, "Done")
    stream = await (await chat.start("x" * 800_000 + "\ngo")).finish(patience=150)
    assert stream.outcome == "completed" and stream.events.count("step") == 100
    await async_wait_until(workflows.all_closed)
    [recorded] = await workflows.history_bytes()
    assert len(recorded) < 1_000_000 and recorded.count(b"advance") == 100
