"""Real processes, sent SIGTERM."""

import asyncio
import itertools
from contextlib import suppress

import aiohttp

from tests.chat.conftest import INLINE
from tests.chat.test_dispatch import earn_a_head_start
from tests.support import async_wait_until
from tests.support.chat import ChatClient
from turnkeep.dispatch.chat import chat_ref
from turnkeep.testing import Hold, Reply, Text, ToolCall


async def has_exited(process):
    await async_wait_until(lambda: process.exit_code is not None)
    return process.exit_code == 0


async def test_a_workflow_turn_finishes_its_step_and_moves(fleet, http, model, serve):
    model.on("long", [Text("one", hold := Hold()), ToolCall("quote", {"symbol": "A"})], "two")
    old = fleet.serve()
    chat = ChatClient(http, old.url)
    stream = await (await chat.start("long")).until("text")
    old.terminate()
    old.wait_for_log("draining")
    assert (await chat.call("GET", "/readyz"))[0] == 503 and (await chat.start("new")).error["code"] == "draining"
    hold.release()
    assert "done" not in (await stream.finish()).events and await has_exited(old)
    assert len(model.requests) == 1
    await stream.follow(await serve(TURNKEEP_MAX_ATTEMPTS=1))
    assert (stream.outcome, stream.text) == ("completed", "one\n\ntwo") and "rewind" not in stream.events


async def test_inline_turns_get_a_grace_period(fleet, http, model):
    model.on("short", Text("a", hold := Hold(), "b"))
    model.on("endless", Text("a", Hold()))
    old = fleet.serve(env=INLINE | {"TURNKEEP_DRAIN_SECONDS": 4})
    short, endless = [
        await (await ChatClient(http, old.url).start(said)).until("text") for said in ("short", "endless")
    ]
    old.terminate()
    old.wait_for_log("draining")
    hold.release()
    assert ((await short.finish()).outcome, (await endless.finish()).outcome) == ("completed", "gateway_lost")
    assert await has_exited(old)


async def test_a_blocked_tool_does_not_keep_the_process_alive(fleet, http, model, ledger):
    model.on("go", ToolCall("blocking_pay"))
    old = fleet.serve(env={"TURNKEEP_DRAIN_SECONDS": 0})
    await ChatClient(http, old.url).start("go", context=ledger.context)
    await async_wait_until(lambda: ledger.lines)
    old.terminate()
    assert await has_exited(old)


async def test_a_turn_admitted_just_before_a_drain_keeps_its_head_start(serve, model, temporal_proxy):
    chat = await serve(TEMPORAL_ADDRESS=temporal_proxy.address, TURNKEEP_DRAIN_SECONDS=30)
    await earn_a_head_start(chat)
    temporal_proxy.hold()
    turn = asyncio.create_task(chat.turn("hi"))
    await async_wait_until(lambda: model.calls("hi"))
    drain = asyncio.create_task(chat.service.service.drain())
    await asyncio.sleep(0)
    temporal_proxy.release()
    assert (await turn).outcome == "completed" and len(model.calls("hi")) == 1
    await drain


async def test_a_rolling_restart_under_traffic_loses_no_turn(fleet, http, model, ledger):
    # A start that a loaded machine makes time out wastes its head start, and with it a scripted reply.
    fleet.env |= {"TURNKEEP_USER_REQUESTS_PER_MINUTE": 10_000, "TURNKEEP_HEAD_START": "off"}
    processes = [process.wait_ready() for process in [fleet.serve(wait=False) for _ in range(2)]]
    clients = itertools.cycle([ChatClient(http, process.url) for process in processes])
    numbers, streams, restarting = itertools.count(), [], True

    class Balancer:
        def resume(self, *arguments, **options):
            return next(clients).resume(*arguments, **options)

    async def user():
        while restarting:
            said, stream = f"turn-{next(numbers)}", None
            model.on(said, Reply("a b c", ToolCall("pay"), delay=0.1), Reply("d e f", delay=0.1))
            while not (stream and stream.status == 200):
                with suppress(aiohttp.ClientError):
                    stream = await next(clients).start(said, run_id=said, context=ledger.context)
            streams.append(await stream.follow(Balancer()))

    users = asyncio.gather(*(user() for _ in range(6)))
    for process in processes:
        enough = len(streams) + 6
        await async_wait_until(lambda enough=enough: len(streams) > enough)
        process.terminate()
        assert await has_exited(process)
        await asyncio.to_thread(fleet.serve, port=process.port)
    restarting = False
    await users
    assert {(each.outcome, each.text, "rewind" in each.events) for each in streams} == {
        ("completed", "a b c\n\nd e f", False)
    }
    assert len(ledger.lines) == len(streams) == len(model.requests) / 2


async def test_a_reader_let_go_while_it_opens_is_not_told_that_it_has_everything(serve, model):
    model.on("long", Text("a", Hold()))
    chat = await serve(worker=False, **INLINE)
    stream = await (await chat.start("long")).until("text")
    service = chat.service.service
    record = await service.engine.chat.find(chat_ref("ada", stream.run_id))
    opening = asyncio.create_task(service.streams.respond(record, first=len(stream.frames)))
    await asyncio.sleep(0)
    service.streams.let_go(everyone=True)
    assert (await opening).status_code == 200
