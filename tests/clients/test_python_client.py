import asyncio

import pytest

from tests.support import INTERNAL_TOKEN, FaultProxy, Reply, user_token
from turnkeep.client import ApiError, Client, Unreachable
from turnkeep.testing import Break, Hold, Text, ToolCall


async def test_a_cut_connection_loses_and_repeats_nothing(gateway, stage, token):
    hold = Hold()
    stage.script(Text("one ", hold, "two\u2028😀"))
    with FaultProxy(gateway.url) as proxy:
        async with Client(proxy.url, token) as client:
            turn, ids = client.send("Count."), []
            async for frame in turn:
                ids.append(frame.id)
                if frame.data.get("delta") == "one ":
                    proxy.cut()
                    hold.release()
    assert ids == list(range(len(ids)))
    assert (turn.text, turn.done["status"], turn.dispatch_path) == ("one two\u2028😀", "completed", "workflow")


async def test_a_lost_reply_to_the_post_starts_no_second_run(gateway, stage, token):
    stage.script("Once.")
    with FaultProxy(gateway.url) as proxy:
        proxy.drop_reply_to(b"POST /api/claude")
        async with Client(proxy.url, token) as client:
            turn = await client.send("Hello")
    assert (turn.text, proxy.dropped_replies, len(stage.requests)) == ("Once.", 1, 1)


async def test_rewind_takes_back_the_broken_attempt(client, stage):
    stage.script(Text("Wrong ", Break("overloaded")), "Right.")
    turn = client.send("Hello")
    assert "rewind" in [frame.event async for frame in turn]
    assert turn.text == "Right." == (await client.status(turn.run_id))["text"]


async def test_an_expired_token_is_refreshed(gateway, stage):
    stage.script("Hello.")
    tokens = [user_token("ann", exp=1), user_token("ann")]

    async def next_token():
        return tokens.pop(0)

    async with Client(gateway.url, next_token) as client:
        assert (await client.send("Hi")).text == "Hello."
    async with Client(gateway.url, lambda: user_token("ann", exp=1)) as client:
        with pytest.raises(ApiError, match="expired"):
            await client.send("Hi")


async def test_a_503_is_retried_with_the_same_run_id_and_a_stream_without_done_is_resumed(recorder):
    stream = {"Content-Type": "text/event-stream"}
    recorder.script(
        Reply(503, {"error": {"code": "start_failed", "message": "Try again.", "retryable": True}}),
        Reply(502, b"<h1>Bad gateway</h1>"),
        Reply(200, b'id: 0\nevent: text\ndata: {"delta":"a"}\n\nid: 1\nevent: text\ndata: {"del', stream),
        Reply(204, b""),
    )
    async with Client(recorder.url, "token") as client:
        turn = await client.send("Hello")
    assert [request.json()["run_id"] for request in recorder.requests[:3]] == [turn.run_id] * 3
    assert recorder.requests[3].path == f"/api/claude/runs/{turn.run_id}/stream?start_index=1"
    assert turn.text == "a"


async def test_patience_runs_out(recorder):
    with FaultProxy(recorder.url) as proxy:
        proxy.refuse()
        async with Client(proxy.url, "token", patience=0.5) as client:
            with pytest.raises(Unreachable):
                await client.send("Hello")


async def test_approval_cancel_and_conversations(gateway, stage):
    stage.script(ToolCall("buy", {"item": "tea"}), Text("Bought ", Hold()))
    async with Client(gateway.url, INTERNAL_TOKEN, user_id="zoë") as client:
        turn = client.send("Buy tea.", conversation_id="shopping")
        async for frame in turn:
            if frame.event == "approval":
                await turn.approve(frame.data["id"])
                await turn.approve(frame.data["id"])
                with pytest.raises(ApiError) as refused:
                    await turn.approve(frame.data["id"], False)
            elif frame.event == "text":
                await turn.cancel()
        assert (refused.value.status, refused.value.code) == (409, "already_answered")
        assert (turn.text, turn.done["status"]) == ("Bought ", "cancelled")
        assert (await client.follow(turn.run_id)).frames == turn.frames
        assert len((await client.conversation("shopping"))["messages"]) == 4
        with pytest.raises(ValueError):
            await client.erase(".")
        assert [each["title"] for each in await client.conversations()] == ["Buy tea."]
        await client.erase("shopping")
        assert await client.conversations() == []


async def test_a_turn_outlives_a_restart_of_its_gateway(own_cluster, stage, token):
    hold = Hold()
    stage.script(Text("Before ", hold, "after."))
    worker, first = own_cluster.worker(wait=False), own_cluster.serve(worker=False)
    worker.wait_ready()
    async with Client(first.url, token) as client:
        turn = client.send("Hello")
        async for frame in turn:
            if frame.data.get("delta") == "Before ":
                await asyncio.to_thread(first.stop)
                hold.release()
                own_cluster.serve(worker=False, port=first.port, wait=False)
    assert (turn.text, len(stage.requests)) == ("Before after.", 1)
