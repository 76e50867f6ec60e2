"""Redis and Temporal go away, lose replies or lose data, under real processes with turns and jobs in flight."""

import asyncio
import json
import time
from contextlib import ExitStack

import pytest
from temporalio.api.enums.v1 import PendingActivityState

from tests.chat.conftest import INLINE
from tests.chat.test_crashes import handed_to_a_regular_activity
from tests.chat.test_dispatch import flip_kill_key
from tests.support import Recorder, async_wait_until, user_token
from tests.support.chat import ChatClient
from tests.support.workflows import Workflows
from turnkeep.store import scripts
from turnkeep.testing import Break, Hold, Reply, Text, ToolCall
from turnkeep.testing.servers import RedisServer, TemporalServer

WORDS = [f"{n} " for n in range(300)]
RESULT = json.dumps({"sendAlert": True, "triggerMet": True, "confidence": 0.9, "summary": "Down 5%."})


@pytest.fixture
def own_redis(tmp_path, fleet):
    with RedisServer(tmp_path / "redis") as server:
        fleet.env["REDIS_URL"] = server.url
        yield server


@pytest.fixture
def callbacks(fleet, recorder):
    fleet.env |= {
        "TURNKEEP_RADAR_CALLBACK_URL": recorder.url,
        "TURNKEEP_CALLBACK_SECRET": "whsec_" + "c2VjcmV0MTIz" * 3,
    }
    return lambda: [json.loads(request.body) for request in recorder.requests]


async def two_gateways(fleet, http):
    """One that starts workflows for a separate worker, and one that runs turns inline."""
    started = [fleet.serve(worker=False, env=env, wait=False) for env in ({}, INLINE)] + [fleet.worker(wait=False)]
    return [ChatClient(http, process.wait_ready().url) for process in started][:2]


async def start_radar(chat, prompt):
    body = {"radar_id": prompt, "user_id": "ada", "prompt": prompt, "execution_id": "e1"}
    assert (await chat.call("POST", "/api/radar/start", json=body))[0] == 202


async def ride_out(gateways, model, ledger, callbacks, outage):
    """The model keeps talking during the outage, and each turn then calls a tool."""
    talking, done = Hold(), Hold()
    for number in range(len(gateways)):
        model.on(f"q{number}", Reply(Text("go ", talking, *WORDS, done), ToolCall("pay"), delay=0.005), "end")
    model.on("radar", Text(RESULT[:9], talking, RESULT[9:]))
    await start_radar(gateways[0], "radar")
    streams = [await chat.start(f"q{n}", context=ledger.context) for n, chat in enumerate(gateways)]
    await asyncio.gather(*(stream.until("text") for stream in streams))
    await async_wait_until(lambda: model.calls("radar"))
    await outage(talking)
    done.release()
    for stream in streams:
        assert ((await stream.finish()).outcome, stream.text) == ("completed", f"go {''.join(WORDS)}\n\nend")
        assert "rewind" not in stream.events
    assert {each["status"] for each in await async_wait_until(callbacks, 60)} == {"COMPLETED"}
    assert len(model.requests) == 2 * len(streams) + 1 and ledger.lines == ["pay"] * len(streams)


async def test_turns_and_jobs_ride_out_a_redis_restart_and_a_10_s_outage(
    fleet, http, model, ledger, own_redis, callbacks
):
    async def outage(talking):
        own_redis.kill()
        await asyncio.to_thread(own_redis.start)
        talking.release()
        await asyncio.sleep(0.5)
        own_redis.kill()
        await asyncio.sleep(10)
        await asyncio.to_thread(own_redis.start)
        await asyncio.sleep(5)  # the sweepers' chance to misjudge them

    await ride_out(await two_gateways(fleet, http), model, ledger, callbacks, outage)


async def test_turns_and_jobs_ride_out_a_30_s_temporal_outage(
    fleet, http, model, ledger, callbacks, tmp_path, deployment
):
    with TemporalServer(tmp_path / "temporal") as temporal:
        fleet.env["TEMPORAL_ADDRESS"] = temporal.address
        rival = fleet.worker(wait=False)
        gateways = await two_gateways(fleet, http)
        rival.wait_ready()

        async def outage(talking):
            [begun] = await (await Workflows.connect(temporal.address, f"{deployment}:chat")).handles()
            temporal.kill()
            talking.release()
            await asyncio.sleep(30)
            down_until = time.time_ns()
            await asyncio.to_thread(temporal.start)
            turn = (await Workflows.connect(temporal.address, deployment)).client.get_workflow_handle(begun.id)

            async def workers_are_back():
                pending = (await turn.describe()).raw_description.pending_activities
                events = (await turn.fetch_history()).events
                tasks = [each for each in events if each.HasField("workflow_task_started_event_attributes")]
                heard = [*(each.last_heartbeat_time for each in pending), *(each.event_time for each in tasks)]
                return any(at.ToNanoseconds() > down_until for at in heard)

            await async_wait_until(workers_are_back, 60, interval=0.5)

        await ride_out(gateways, model, ledger, callbacks, outage)


async def test_a_retry_waits_for_a_worker_that_only_temporal_has_lost(fleet, serve, model, temporal_proxy, workflows):
    model.on("long", [Text("a", hold := Hold(), "b"), ToolCall("quote", {"symbol": "A"})], "c")
    fleet.worker(env={"TEMPORAL_ADDRESS": temporal_proxy.address, "TURNKEEP_SLICE_SECONDS": 1})
    stream = await (await (await serve(worker=False)).start("long")).until("text")
    await handed_to_a_regular_activity(workflows)
    temporal_proxy.refuse()
    await serve()
    [turn] = await workflows.handles()

    async def retried():
        [pending] = (await turn.describe()).raw_description.pending_activities
        return pending.attempt > 1 and pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED

    await async_wait_until(retried, interval=0.2)
    hold.release()
    assert (await stream.finish()).text == "ab\n\nc" and "rewind" not in stream.events and len(model.requests) == 2


async def test_a_lost_reply_from_redis_changes_nothing(fleet, http, model, ledger, redis_proxy, path):
    fleet.env |= {"REDIS_URL": redis_proxy.url} | (INLINE if path == "inline" else {})
    chat = ChatClient(http, fleet.serve().url)
    markers = {name: getattr(scripts, name).sha.encode() for name in ("CLAIM", "TAKE", "FINISH")}
    markers |= {"frame": b'{"delta":"b "}', "intent": b'{"kind":"intent"'}
    for count, (name, marker) in enumerate(markers.items(), 1):
        model.on(name, Reply("a b c", ToolCall("pay"), delay=0.02), "d")
        redis_proxy.drop_reply_to(marker)
        stream = await chat.turn(name, context=ledger.context, conversation_id=name)
        assert (stream.outcome, stream.text, "rewind" in stream.events) == ("completed", "a b c\n\nd", False), name
        assert (await (await chat.resume(stream.run_id)).finish()).raw == stream.raw
        assert len((await chat.conversation(name))["messages"]) == 4
        assert redis_proxy.dropped_replies == len(ledger.lines) == len(model.requests) / 2 == count


async def test_a_lost_reply_to_a_start_makes_one_run(fleet, serve, model, temporal_proxy, redis):
    fleet.worker()
    chat = await serve(worker=False, TEMPORAL_ADDRESS=temporal_proxy.address)
    await chat.turn("connect")
    temporal_proxy.swallow_replies()
    first = await chat.turn("hi", run_id="lost-reply")
    assert first.outcome == "completed", "a worker had taken the run, so the start counts"
    await flip_kill_key(chat, redis)
    assert (await chat.turn("hi", run_id="lost-reply")).outcome == "completed" and len(model.calls("hi")) == 1


async def test_reading_the_model_never_waits_for_redis(serve, model, redis_proxy):
    chat, hold, read_to_the_end = await serve(REDIS_URL=redis_proxy.url), Hold(), Hold()
    model.on("long", Text("a", hold, *["x" * 10_000] * 1000, read_to_the_end))
    stream = await (await chat.start("long")).until("text")
    redis_proxy.hold()
    hold.release()
    await async_wait_until(read_to_the_end.reached.is_set)
    assert len(stream.frames) == 3
    redis_proxy.release()
    read_to_the_end.release()
    assert (await stream.finish()).outcome == "completed" and len(stream.text) == 10_000_001


@pytest.mark.parametrize("loss", ["tail", "everything"])
async def test_what_redis_lost_is_never_guessed_at(fleet, http, model, ledger, own_redis, callbacks, loss):
    gateways = await two_gateways(fleet, http)
    tail, rest = Hold(), Hold()
    for number in range(2):
        model.on(f"q{number}", [Text("kept ", tail, "lost ", "lost ", rest, "more"), ToolCall("pay")], "second answer")
    model.on("running", Text(RESULT[:9], tail, RESULT[9:20], rest, RESULT[20:]), RESULT)
    await start_radar(gateways[0], "running")
    streams = [await chat.start(f"q{n}", context=ledger.context) for n, chat in enumerate(gateways)]
    await asyncio.gather(*(stream.until("text") for stream in streams))
    await async_wait_until(lambda: model.calls("running"))

    [journal] = own_redis.data_dir.glob("appendonlydir/*.incr.aof")
    kept_bytes = journal.stat().st_size
    tail.release()
    model.on("accepted late", Text(RESULT[:9], rest, RESULT[9:]), RESULT)
    await start_radar(gateways[0], "accepted late")
    await asyncio.gather(*(stream.until("text", 3) for stream in streams))
    own_redis.kill()
    with journal.open("r+b") as file:
        file.truncate(kept_bytes if loss == "tail" else 0)
    await asyncio.to_thread(own_redis.start)
    rest.release()

    for chat, stream in zip(gateways, streams, strict=True):
        assert ((await stream.finish()).outcome, stream.text) == ("state_lost", "kept lost lost ")
        await async_wait_until(lambda chat=chat, stream=stream: chat.has_status(stream.run_id, "failed"))
        for cursor in (0, 4, 5):
            assert (await (await chat.resume(stream.run_id, start_index=cursor)).finish()).outcome == "state_lost"
    assert ledger.lines == [] and len(model.calls("q0")) == len(model.calls("q1")) == 1
    await async_wait_until(lambda: {each["radar_id"] for each in callbacks()} == {"running", "accepted late"}, 60)


async def test_hosted_services_that_hang_hold_up_no_stream(fleet, http, model, callbacks, recorder):
    with ExitStack() as stack:
        hung = {name: stack.enter_context(Recorder()) for name in ("posthog", "sentry", "slack", "jwks")}
        for service in (*hung.values(), recorder):
            service.hang()
        fleet.env |= {
            "POSTHOG_API_KEY": "phc_test",
            "POSTHOG_HOST": hung["posthog"].url,
            "SENTRY_DSN": hung["sentry"].url.replace("://", "://key@") + "/1",
            "SLACK_WEBHOOK_URL": hung["slack"].url,
            "TURNKEEP_JWKS_URL": hung["jwks"].url,
        }
        chat = ChatClient(http, fleet.serve().url)
        model.on("long", Text("a", hold := Hold(), "b"))
        live = await (await chat.start("long")).until("text")

        model.on("fails", *["not JSON"] * 2)
        await start_radar(chat, "fails")
        model.on("broken", *[Text(Break("overloaded"))] * 3)
        await chat.turn("broken")
        unknown_key = "eyJhbGciOiJSUzI1NiIsImtpZCI6ImsifQ." + user_token("ada").split(".", 1)[1]
        stranger = asyncio.create_task(chat.acting_as(headers={"Authorization": f"Bearer {unknown_key}"}).start("hi"))
        await async_wait_until(lambda: all(service.requests for service in (*hung.values(), recorder)))

        hold.release()
        assert (await live.finish()).text == "ab"
        turns = await asyncio.gather(*(chat.acting_as(f"user{n}").turn("hi") for n in range(30)))
        assert {turn.outcome for turn in turns} == {"completed"}
        assert (await stranger).error["code"] == "auth_unavailable"
