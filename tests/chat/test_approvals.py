import asyncio

import pytest

from tests.chat.test_dispatch import flip_kill_key
from tests.support import async_wait_until
from tests.support.chat import ChatClient
from turnkeep.testing import ToolCall

ORDER = ToolCall("order", id="t1")


async def waiting_turn(chat, ledger):
    stream = await (await chat.start("buy", context=ledger.context)).until("approval")
    await async_wait_until(lambda: chat.has_status(stream.run_id, "waiting"))
    return stream


async def test_an_approval_is_answered_once_and_runs_the_tool_once(chat, model, ledger):
    model.on("buy", ORDER, "Done")
    stream = await waiting_turn(chat, ledger)
    assert (await chat.run(stream.run_id))["approvals"] == [{"id": "t1", "name": "order", "input": {}}]
    assert (await chat.answer(stream.run_id, "t2"))[0] == 404
    assert (await chat.answer(stream.run_id, "t1", "yes"))[0] == 400 and ledger.lines == []
    answers = await asyncio.gather(*(chat.answer(stream.run_id, "t1") for _ in range(5)))
    assert sorted(status for status, _ in answers) == [200, 409, 409, 409, 409]
    assert (await stream.finish()).outcome == "completed" and ledger.lines == ["order-1"]


async def test_each_call_has_its_own_verdict(chat, model, ledger):
    model.on("buy", [ORDER, ToolCall("order", {"shares": 2}, id="t2")], "Done")
    stream = await (await chat.start("buy", context=ledger.context)).until("approval", 2)
    await chat.answer(stream.run_id, "t2")
    await chat.answer(stream.run_id, "t1", False)
    assert [result["is_error"] for result in (await stream.finish()).data("tool_result")] == [True, False]
    assert ledger.lines == ["order-2"] and "denied" in str(model.requests[1].tool_results[0])


async def test_a_verdict_does_not_carry_over_to_a_later_call_with_the_same_id(chat, model, ledger):
    model.on("buy", ORDER, ToolCall("order", {"shares": 999}, id="t1"))
    stream = await waiting_turn(chat, ledger)
    await chat.answer(stream.run_id, "t1")
    await stream.until("approval", 2)
    await async_wait_until(lambda: chat.has_status(stream.run_id, "waiting"))
    assert ledger.lines == ["order-1"]


async def test_an_approval_that_nobody_answers_expires(serve_on_path, model, ledger):
    chat = await serve_on_path(TURNKEEP_APPROVAL_TTL_SECONDS=1)
    model.on("buy", ORDER, "Never mind")
    stream = await chat.turn("buy", context=ledger.context)
    assert stream.text == "Never mind" and ledger.lines == [] and "expired" in str(model.requests[1].tool_results)
    assert (await chat.answer(stream.run_id, "t1"))[0] == 409


async def test_a_cancelled_run_cannot_be_approved(chat, model, ledger):
    model.on("buy", ORDER)
    stream = await waiting_turn(chat, ledger)
    await chat.cancel(stream.run_id)
    assert (await chat.answer(stream.run_id, "t1"))[1]["error"]["code"] == "run_ended"
    assert (await stream.finish()).outcome == "cancelled" and ledger.lines == []


async def test_a_waiting_run_holds_no_workflow_and_no_slot(serve, model, ledger, workflows):
    chat = await serve(TURNKEEP_USER_CONCURRENCY=1)
    model.on("buy", ORDER)
    await waiting_turn(chat, ledger)
    await async_wait_until(workflows.all_closed)
    assert (await chat.turn("other")).outcome == "completed"


@pytest.mark.parametrize("rescue", ["temporal returns", "kill key"])
async def test_an_answer_given_while_temporal_is_down_is_kept(serve, model, ledger, temporal_proxy, redis, rescue):
    chat = await serve(TEMPORAL_ADDRESS=temporal_proxy.address)
    model.on("buy", ORDER, "Done")
    stream = await waiting_turn(chat, ledger)
    temporal_proxy.refuse()
    assert (await chat.answer(stream.run_id, "t1"))[0] == 200
    await async_wait_until(lambda: not chat.service.service.engine.parts.temporal.answered_last)
    if rescue == "kill key":
        await flip_kill_key(chat, redis)
    else:
        temporal_proxy.heal()
    assert (await stream.finish()).outcome == "completed" and ledger.lines == ["order-1"]


async def test_an_approval_outlives_every_process(fleet, http, model, ledger, path):
    fleet.env["WORKFLOW_DISPATCH_CHAT"] = "off" if path == "inline" else "100"
    model.on("buy", ORDER, "Done")
    first = fleet.serve()
    stream = await waiting_turn(ChatClient(http, first.url), ledger)
    first.kill()
    chat = ChatClient(http, fleet.serve().url)
    await chat.answer(stream.run_id, "t1")
    assert (await stream.follow(chat)).outcome == "completed" and ledger.lines == ["order-1"]
