import asyncio

import pytest

from tests.chat.conftest import INLINE
from tests.chat.test_bad_input import nested
from tests.support import INTERNAL_TOKEN, async_wait_until, user_token
from turnkeep.contracts.dispatch import Decision
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.telemetry import Dispatched, Fault, FellBack
from turnkeep.dispatch import chat_lane
from turnkeep.dispatch.chat import chat_ref
from turnkeep.store.claims import Claim
from turnkeep.testing import Hold, Text

KILL_KEY = "workflow-dispatch:chat"


def route(stream):
    return stream.headers["x-dispatch-path"], stream.headers["x-dispatch-source"]


async def flip_kill_key(chat, redis):
    redis.set(KILL_KEY, "off")
    resolver = chat.service.service.engine.parts.control.resolver

    async def obeyed():
        return (await resolver.decide("chat", "ada")).path == "inline"

    await async_wait_until(obeyed)


async def earn_a_head_start(chat):
    async def ran_here():
        await chat.turn("warm up")
        return chat.service.service.engine.chat.lane.last_start_ran_here

    await async_wait_until(ran_here)


async def test_the_kill_key_moves_new_turns_and_leaves_running_ones(serve, model, redis):
    chat = await serve(TURNKEEP_ENV="staging")
    model.on("long", Text("a", hold := Hold(), "b"))
    running = await (await chat.start("long")).until("text")
    assert route(running) == ("workflow", "non-prod-default")
    await flip_kill_key(chat, redis)
    assert route(await chat.turn("next")) == ("inline", "redis-override")
    hold.release()
    assert (await running.finish()).text == "ab"


async def test_a_turn_with_no_user_fails_closed(serve):
    chat = (await serve()).acting_as(headers={"Authorization": f"Bearer {INTERNAL_TOKEN}"})
    stream = await chat.turn("hi")
    assert route(stream) == ("inline", "fail-closed") and (await chat.run(stream.run_id))["text"] == "Echo: hi"


async def test_twenty_copies_make_one_model_call(chat, model, serve_on_path):
    gateways = [chat, await serve_on_path()]
    copies = await asyncio.gather(*(gateways[n % 2].turn("hi", run_id="same") for n in range(20)))
    late = await chat.turn("hi", run_id="same")
    assert {copy.raw for copy in copies} == {late.raw} and late.outcome == "completed"
    assert len(model.calls("hi")) == 1


async def test_the_same_id_with_other_content_is_a_conflict(chat):
    await chat.turn("hi", run_id="r", context={"a": 1, "b": 2})
    assert (await chat.turn("hi", run_id="r", context={"b": 2, "a": 1})).outcome == "completed"
    other = await chat.start("bye", run_id="r", context={"a": 1, "b": 2})
    assert (other.status, other.error["code"]) == (409, "duplicate_run")


async def test_a_failed_start_is_a_503_and_never_inline(serve, model, temporal_proxy, redis):
    temporal_proxy.refuse()
    chat = await serve(TEMPORAL_ADDRESS=temporal_proxy.address)
    assert (await chat.call("GET", "/readyz"))[0] == 200
    refused = await chat.start("hi", run_id="r", conversation_id="c")
    assert (refused.status, refused.error["code"], refused.error["retryable"]) == (503, "start_failed", True)
    assert not model.requests and (await chat.resume("r")).status == 404
    assert (await chat.call("GET", "/api/claude/conversations"))[1]["conversations"] == []
    [dispatched] = chat.service.emitted(Dispatched)
    assert (dispatched.scope.dispatch_path, dispatched.fallback_outcome) == ("failed", "request_failed")
    assert [fault.kind for fault in chat.service.emitted(Fault)] == ["start_failed"]

    await flip_kill_key(chat, redis)
    again = await chat.turn("hi", run_id="r", conversation_id="c")
    assert (route(again), again.outcome) == (("inline", "redis-override"), "completed")
    assert len(model.requests[0].messages) == 1


async def test_a_gateway_that_started_without_temporal_picks_it_up(serve, temporal_proxy):
    temporal_proxy.refuse()
    chat = await serve(TEMPORAL_ADDRESS=temporal_proxy.address)
    temporal_proxy.heal()
    stream = await chat.turn("hi")
    assert (route(stream)[0], stream.outcome) == ("workflow", "completed")


async def test_a_start_that_hung_and_later_goes_through_runs_nothing(serve, model, temporal_proxy, redis, workflows):
    await serve()
    chat = await serve(worker=False, TEMPORAL_ADDRESS=temporal_proxy.address)
    await chat.turn("connect")
    temporal_proxy.hold()
    first = asyncio.create_task(chat.start("hi", run_id="r"))
    await async_wait_until(lambda: chat.has_status("r", "running"))
    attached = await chat.start("hi", run_id="r")
    assert (await first).error["code"] == (await attached.finish()).outcome == "start_failed"

    await flip_kill_key(chat, redis)
    assert (await chat.turn("hi", run_id="r")).outcome == "completed"
    temporal_proxy.release()
    await async_wait_until(workflows.all_closed)
    assert len(model.calls("hi")) == 1


async def test_a_burst_waits_at_the_door_and_hears_at_once_of_a_failed_start(serve, temporal_proxy, monkeypatch):
    monkeypatch.setattr(chat_lane, "STARTS_AT_ONCE", 2)
    chat = await serve(TEMPORAL_ADDRESS=temporal_proxy.address)
    burst = await asyncio.gather(*(chat.turn("hi") for _ in range(8)))
    assert {turn.outcome for turn in burst} == {"completed"}
    temporal_proxy.hang()
    burst = await asyncio.gather(*(chat.turn("hi") for _ in range(8)))
    assert {turn.error["code"] for turn in burst} == {"start_failed"}
    assert len(chat.service.emitted(Fault)) == 2, "only those that had passed the door tried Temporal"
    temporal_proxy.heal()


async def test_a_failed_start_closes_the_request_that_it_had_opened(serve, model, temporal_proxy):
    chat = await serve(TEMPORAL_ADDRESS=temporal_proxy.address)
    await earn_a_head_start(chat)
    model.on("hi", Text("unseen", Hold()))
    temporal_proxy.hang()
    assert (await chat.start("hi")).error["code"] == "start_failed"
    await async_wait_until(model.calls("hi")[0].closed.is_set)
    assert (await chat.start("again")).status == 503 and not model.calls("again")


async def test_without_redis_nothing_is_claimed(serve, model, redis_proxy):
    chat = await serve(REDIS_URL=redis_proxy.url)
    redis_proxy.refuse()
    refused = await chat.start("hi", run_id="r")
    assert (refused.status, refused.error["code"]) == (503, "claim_unavailable") and "retry-after" in refused.headers
    assert (await chat.call("GET", "/readyz"))[0] == 503 and (await chat.call("GET", "/healthz"))[0] == 200
    redis_proxy.heal()
    assert (await chat.turn("hi", run_id="r")).outcome == "completed" and len(model.requests) == 1


async def test_a_turn_that_no_worker_takes_ends_and_is_never_run(serve, model, workflows):
    chat = await serve(worker=False, TURNKEEP_NO_WORKER_SECONDS=1, TURNKEEP_USER_CONCURRENCY=1)
    stream = await chat.turn("hi", conversation_id="c")
    assert stream.outcome == "no_worker" and stream.data("error")[0]["retryable"]
    await serve()
    await async_wait_until(workflows.all_closed)
    assert not model.requests and (await chat.turn("next", conversation_id="c")).outcome == "completed"


@pytest.mark.parametrize(
    ("context", "reason"),
    [(nested(70), "input_too_deep"), ({"a": "x" * 900_000}, "input_too_large")],
    ids=["deep", "large"],
)
async def test_an_input_that_fails_its_guard_runs_inline(serve, context, reason):
    chat = await serve()
    stream = await chat.turn("hi", context=context)
    assert (route(stream)[0], stream.outcome) == ("inline", "completed")
    assert [record.fallback_reason for record in chat.service.emitted(FellBack)] == [reason]


async def test_a_5_mb_conversation_is_durable_and_stays_out_of_temporal(serve, model, workflows):
    await serve()
    chat = await serve(worker=False)
    history = [{"role": role, "content": "secret " * 7500} for _ in range(50) for role in ("user", "assistant")]
    stream = await chat.turn("", messages=[*history, {"role": "user", "content": "hi"}], context={"a": "secret"})
    assert (route(stream)[0], stream.outcome) == ("workflow", "completed") and len(model.requests[0].messages) == 101
    await async_wait_until(workflows.all_closed)
    [recorded] = await workflows.history_bytes()
    assert len(recorded) < 20_000 and b"secret" not in recorded and b"Echo" not in recorded


async def test_deployments_on_the_same_servers_do_not_share_work(serve, deployment):
    other = await serve(TURNKEEP_DEPLOYMENT=f"{deployment}-2")
    chat = await serve(worker=False, TURNKEEP_NO_WORKER_SECONDS=1)
    assert (await chat.turn("hi", run_id="r")).outcome == "no_worker" and (await other.resume("r")).status == 404


async def test_the_smoke_route_runs_a_workflow_for_insiders_only(serve, model):
    chat, smoke = await serve(TURNKEEP_INTERNAL_USERS="staff", **INLINE), "/api/internal/workflow-smoke"
    status, body = await chat.call("POST", smoke)
    assert status == 200 and body["ok"] and body["workflow_run_id"]
    staff, ada = ({"Authorization": f"Bearer {user_token(user)}"} for user in ("staff", "ada"))
    async with chat.http.get(f"{chat.url}{smoke}?stream=1", headers=staff) as response:
        assert b'event: done\ndata: {"status":"completed"' in await response.read()
    assert (await chat.acting_as(headers=ada).call("GET", smoke))[0] == 403 and not model.requests


async def test_a_copy_that_joined_a_start_just_before_it_failed_is_told_to_retry(serve):
    service = (await serve(worker=False)).service.service
    claims, claim = service.engine.parts.store.claims, Claim(chat_ref("ada", "r"), "ada", {})
    joined = await claims.claim(claim, Decision("workflow", "env-default"))
    await claims.void(claim.ticket)
    with pytest.raises(Refusal) as raised:
        await service.streams.respond(joined.record)
    assert (raised.value.code, raised.value.retryable) == ("start_failed", True)
