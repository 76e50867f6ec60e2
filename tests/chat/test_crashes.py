"""Real processes, killed and frozen."""

import asyncio

import pytest

from tests.chat.conftest import INLINE
from tests.support import async_wait_until
from tests.support.chat import ChatClient
from turnkeep.testing import Hold, Pause, Text, ToolCall


@pytest.fixture
async def gateway(serve):
    return await serve(worker=False)


async def handed_to_a_regular_activity(workflows):
    async def scheduled():
        return b"advance" in (await workflows.history_bytes())[0]

    await async_wait_until(scheduled, interval=0.2)


async def test_a_killed_serve_process_is_taken_over_mid_answer(fleet, http, model, serve):
    model.on("long", ["Look.", ToolCall("quote", {"symbol": "A"})], Text("lost ", Hold()), "whole answer")
    victim = fleet.serve()
    stream = await (await ChatClient(http, victim.url).start("long")).until("text", 3)
    victim.kill()
    await stream.follow(await serve())
    assert (stream.outcome, stream.text) == ("completed", "Look.\n\nwhole answer")
    assert stream.events.count("rewind") == stream.events.count("tool_call") == 1 and len(model.requests) == 3


async def test_nothing_from_a_thawed_worker_lands(fleet, gateway, model, ledger, serve, workflows):
    thawed, finished = Hold(), Hold()
    model.on("long", [Text("old ", thawed, "stale"), ToolCall("pay")], Text("new ", finished, "answer"))
    victim = fleet.worker(env={"TURNKEEP_SLICE_SECONDS": 1})
    stream = await (await gateway.start("long", context=ledger.context)).until("text")
    await handed_to_a_regular_activity(workflows)
    victim.freeze()
    thawed.release()
    await serve()
    await stream.until("text", 2)
    victim.thaw()
    victim.terminate()
    await async_wait_until(lambda: victim.exit_code is not None)
    finished.release()
    assert ((await stream.finish()).outcome, stream.text) == ("completed", "new answer")
    assert b"stale" not in stream.raw and ledger.lines == [] and len(model.requests) == 2


async def test_after_a_kill_inside_tools_only_the_repeatable_one_runs_again(fleet, gateway, model, ledger, serve):
    model.on("go", [ToolCall("pay"), ToolCall("slow_pay"), ToolCall("slow_read")], ToolCall("slow_pay"), "Unsure")
    victim = fleet.worker()
    stream = await (await gateway.start("go", context=ledger.context)).until("tool_result")
    await async_wait_until(lambda: len(ledger.lines) == 3)
    victim.kill()
    ledger.release()
    await serve()
    assert (await stream.finish()).outcome == "completed" and "rewind" not in stream.events
    assert sorted(ledger.lines) == ["pay", "slow_pay", "slow_read", "slow_read"]
    paid, unknown, read = map(str, model.requests[1].tool_results)
    assert "secret receipt" in paid and "outcome is unknown" in unknown and "slow_read" in read


async def test_slow_tools_and_pings_outlast_every_time_out_but_silence_does_not(fleet, serve, model, ledger):
    fleet.env |= {"TURNKEEP_SLICE_SECONDS": 1, "TURNKEEP_STALL_SECONDS": 3}
    for worker in [fleet.worker(wait=False) for _ in range(2)]:
        worker.wait_ready()
    chat = await serve(worker=False)
    model.on("async", ToolCall("slow_pay"), "Done")
    model.on("blocking", ToolCall("blocking_pay"), "Done")
    model.on("pings", Text("Do", Pause(12, ping_every=0.3), "ne"))
    model.on("silence", Text("Hm", Hold()), "Done")
    streams = {
        said: await chat.start(said, context=ledger.context) for said in ("async", "blocking", "pings", "silence")
    }
    await streams["pings"].finish()
    ledger.release()
    await asyncio.gather(*(stream.finish() for stream in streams.values()))
    assert {(stream.outcome, stream.text) for stream in streams.values()} == {("completed", "Done")}
    assert [said for said, stream in streams.items() if "rewind" in stream.events] == ["silence"]
    assert sorted(ledger.lines) == ["blocking_pay", "slow_pay"] and len(model.calls("pings")) == 1


async def test_a_turn_that_runs_out_of_attempts_ends(fleet, gateway, model, serve):
    model.on("long", Text("half", Hold()))
    victim = fleet.worker()
    stream = await (await gateway.start("long")).until("text")
    victim.kill()
    await serve(TURNKEEP_MAX_ATTEMPTS=1)
    assert ((await stream.finish()).outcome, stream.text, len(model.requests)) == ("attempts_exhausted", "half", 1)


async def test_a_turn_whose_workers_never_return_ends(fleet, model, serve):
    model.on("long", Text("half", Hold()))
    victim, chat = fleet.worker(), await serve(worker=False, TURNKEEP_ORPHAN_SECONDS=1)
    stream = await (await chat.start("long")).until("text")
    victim.kill()
    assert (await stream.finish()).outcome == "no_worker"


async def test_an_inline_turn_dies_with_its_gateway_and_releases_what_it_held(fleet, http, model, serve):
    model.on("long", Text("half", Hold()))
    victim = fleet.serve(env=INLINE)
    stream = await (await ChatClient(http, victim.url).start("long", conversation_id="c")).until("text")
    victim.kill()
    chat = await serve(TURNKEEP_USER_CONCURRENCY=1)
    await async_wait_until(lambda: chat.has_status(stream.run_id, "failed"), interval=0.2)
    assert ((await stream.follow(chat)).outcome, stream.text) == ("gateway_lost", "half")
    assert (await chat.turn("next", conversation_id="c")).outcome == "completed"


async def test_a_claim_whose_gateway_died_before_the_start_ends(fleet, http, model, gateway, temporal_proxy):
    temporal_proxy.hang()
    victim = fleet.serve(worker=False, env={"TEMPORAL_ADDRESS": temporal_proxy.address})
    doomed = asyncio.create_task(ChatClient(http, victim.url).start("hi", run_id="r"))
    await async_wait_until(lambda: gateway.has_status("r", "running"))
    victim.kill()
    await asyncio.gather(doomed, return_exceptions=True)
    stream = await gateway.turn("hi", run_id="r")
    assert stream.events == ["start", "error", "done"] and stream.outcome == "start_failed" and not model.requests


@pytest.mark.parametrize("when", ["at once", "later", "before any worker"])
async def test_a_terminated_workflow_ends_its_stream(serve, model, workflows, when):
    model.on("long", Text("half", Hold()))
    chat = await serve(worker=when != "before any worker", TURNKEEP_SLICE_SECONDS=1 if when == "later" else 180)
    stream = await chat.start("long")
    if when == "later":
        await handed_to_a_regular_activity(workflows)
    await (await workflows.handles())[0].terminate()
    assert (await stream.finish()).outcome == "workflow_lost"
    await async_wait_until(lambda: all(request.closed.is_set() for request in model.requests))
