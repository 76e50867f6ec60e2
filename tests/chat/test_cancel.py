import pytest

from tests.support import async_wait_until
from turnkeep.contracts.endings import CANCELLED
from turnkeep.contracts.errors import FenceLost
from turnkeep.contracts.outcomes import Transcript
from turnkeep.dispatch.chat import chat_ref
from turnkeep.testing import Hold, Reply, Text, ToolCall


async def test_cancel_through_another_gateway_stops_the_model_and_keeps_what_was_shown(chat, serve, model):
    other = await serve(worker=False)
    model.on("long", Reply(Text(*["word "] * 100_000), delay=0.001))
    stream = await (await chat.start("long", conversation_id="c")).until("text", 20)
    status, run = await other.cancel(stream.run_id)
    assert (status, run["status"], (await stream.finish()).outcome) == (200, "cancelled", "cancelled")
    assert run["text"] == stream.text == (await chat.conversation("c"))["messages"][-1]["content"][0]["text"]
    await async_wait_until(model.requests[0].closed.is_set)
    assert (await other.cancel(stream.run_id))[1] == run


async def test_cancel_works_with_temporal_down(serve, model, temporal_proxy):
    chat = await serve(TEMPORAL_ADDRESS=temporal_proxy.address)
    model.on("long", Text("a", Hold()))
    stream = await (await chat.start("long")).until("text")
    temporal_proxy.refuse()
    await chat.cancel(stream.run_id)
    assert (await stream.finish()).outcome == "cancelled"
    await async_wait_until(model.requests[0].closed.is_set)
    temporal_proxy.heal()


async def test_cancel_does_not_wait_for_a_tool_and_nothing_follows_it(chat, model, ledger):
    model.on("pay", ToolCall("slow_pay"), ToolCall("pay"))
    stream = await chat.start("pay", context=ledger.context)
    await async_wait_until(lambda: ledger.lines)
    await chat.cancel(stream.run_id)
    assert (await stream.finish()).outcome == "cancelled"
    ledger.release()
    await async_wait_until(lambda: not chat.service.service.engine.parts.work)
    assert ledger.lines == ["slow_pay"] and len(model.requests) == 1
    assert "outcome is unknown" in str((await chat.run(stream.run_id))["messages"])


async def test_cancelling_a_finished_run_changes_nothing(chat):
    stream = await chat.turn("hi")
    assert (await chat.cancel(stream.run_id))[1]["status"] == "completed"
    assert (await (await chat.resume(stream.run_id)).finish()).raw == stream.raw


async def test_of_two_that_complete_a_sealed_run_only_one_shows_its_done(chat, model):
    model.on("long", Text("a", Hold()))
    stream = await (await chat.start("long")).until("text")
    engine = chat.service.service.engine
    sealed = await engine.parts.store.runs.seal(chat_ref("ada", stream.run_id), CANCELLED)
    await engine.ender.complete(sealed)
    with pytest.raises(FenceLost):
        await engine.parts.store.fences.for_sealed(sealed).finish(CANCELLED.with_transcript(Transcript()))
    assert (await stream.finish()).outcome == "cancelled"
