import asyncio

import pytest

from tests.chat.conftest import INLINE
from tests.support import async_wait_until, user_token
from turnkeep.contracts.telemetry import Completed, Dispatched, Started, StreamDropped, StreamResumed
from turnkeep.gateway import sse
from turnkeep.testing import Break, Hold, Text, ToolCall

TOOL_TURN = (["Let me look.", ToolCall("quote", {"symbol": "A"}, id="t1")], "It is 1.5")

GOLDEN = b"""\
id: 0\nevent: start\ndata: {"version":1,"run_id":"r"}\n
id: 1\nevent: step\ndata: {"index":0}\n
id: 2\nevent: text\ndata: {"delta":"Hi "}\n
id: 3\nevent: text\ndata: {"delta":"there"}\n
id: 4\nevent: usage\ndata: %(usage)b\n
id: 5\nevent: done\ndata: {"status":"completed","stop_reason":"end_turn","usage":%(usage)b}\n
""" % {b"usage": b'{"input_tokens":10,"output_tokens":5,"cache_read_input_tokens":0,"cache_creation_input_tokens":0}'}


async def test_a_plain_answer_has_exactly_these_bytes(chat, model, path):
    model.on("hi", "Hi there")
    stream = await chat.turn("hi", run_id="r")
    assert stream.raw == GOLDEN
    assert (stream.headers["x-dispatch-path"], stream.headers["x-dispatch-source"]) == (path, "env-default")


async def test_a_resume_at_every_frame_equals_the_unbroken_stream(chat, model, serve):
    model.on("price", *TOOL_TURN)
    other = await serve(worker=False)
    whole = await chat.turn("price")
    for frame in whole.frames:
        rest = whole.raw[whole.raw.index(b"id: %d\n" % frame.id) :]
        assert (await (await other.resume(whole.run_id, start_index=frame.id)).finish()).raw == rest
        if frame.id:
            assert (await (await chat.resume(whole.run_id, after=frame.id - 1)).finish()).raw == rest
    assert (await chat.resume(whole.run_id, after=whole.frames[-1].id)).status == 204


async def test_a_disconnect_cancels_nothing_and_another_gateway_carries_on_live(chat, model, serve):
    model.on("long", Text("one ", hold := Hold(), "two"))
    other = await serve(worker=False)
    first = await (await chat.start("long")).until("text")
    first.close()
    await async_wait_until(lambda: chat.service.emitted(StreamDropped))
    assert (await other.run(first.run_id)).items() >= {"status": "running", "text": "one "}.items()
    rest = await other.resume(first.run_id, after=first.frames[-1].id)
    hold.release()
    assert (await rest.finish()).outcome == "completed"
    assert first.text + rest.text == "one two"
    assert len(model.requests) == 1 and other.service.emitted(StreamResumed)


async def test_a_broken_model_call_is_taken_back_and_made_again(chat, model):
    model.on("flaky", Text("wrong ", Break("overloaded")), "right")
    stream = await chat.turn("flaky")
    assert stream.events == ["start", "step", "text", "rewind", "text", "usage", "done"]
    assert stream.text == (await chat.run(stream.run_id))["text"] == "right"


async def test_with_one_attempt_a_broken_call_ends_the_turn(serve, model):
    model.on("flaky", Text("half ", Break("overloaded")), "never")
    stream = await (await serve(TURNKEEP_MAX_ATTEMPTS=1)).turn("flaky")
    assert stream.outcome != "completed" and stream.text == "half " and len(model.requests) == 1


async def test_a_cursor_past_the_end_or_after_expiry_gets_a_clear_answer(serve):
    chat = await serve(TURNKEEP_FRAMES_TTL_SECONDS=2, **INLINE)
    stream = await chat.turn("hi")
    beyond = await chat.resume(stream.run_id, start_index=99)
    assert (beyond.status, beyond.error["code"]) == (416, "cursor_past_end")

    async def expired():
        return (await chat.resume(stream.run_id, start_index=1)).status == 410

    await async_wait_until(expired, interval=0.2)
    assert (await chat.run(stream.run_id))["text"] == "Echo: hi"


@pytest.mark.parametrize("said", ["line\u2028break\u2029\x85 😀 \x00 \r\n\nid: 9\nevent: done\n\n.", "ñ" * 50])
async def test_any_text_survives(chat, model, said):
    model.on(said.rsplit("\n", 1)[-1], Text(said[:7], said[7:]))
    stream = await chat.turn(said, conversation_id="c")
    assert model.requests[0].user_text == stream.text == (await chat.run(stream.run_id))["text"] == said
    assert len(stream.raw.decode().splitlines()) == 4 * len(stream.frames)


async def test_half_an_emoji_becomes_a_replacement_character(chat):
    stream = await chat.post(data=rb'{"messages": [{"role": "user", "content": "cut \ud83d"}]}')
    assert (await stream.finish()).text == "Echo: cut \ufffd"


async def test_a_user_reaches_only_their_own_runs(chat, model):
    model.on("mine", ToolCall("order", id="t1"))
    mine = await (await chat.start("mine", run_id="same", conversation_id="c")).until("approval")
    eve = chat.acting_as(headers={"Authorization": f"Bearer {user_token('eve')}", "X-User-Id": "ada"})
    assert (await eve.resume("same")).status == 404
    for method, route in [("GET", "runs/same"), ("POST", "runs/same/cancel")] + [
        (method, "conversations/c") for method in ("GET", "DELETE")
    ]:
        assert (await eve.call(method, f"/api/claude/{route}"))[0] == 404
    assert (await eve.answer("same", "t1"))[0] == 404
    assert (await eve.turn("theirs", run_id="same", conversation_id="c")).text == "Echo: theirs"
    await async_wait_until(lambda: chat.has_status(mine.run_id, "waiting"))


async def test_odd_user_ids_share_no_keys(serve):
    chat = await serve(**INLINE)
    await chat.acting_as("a:run:b").turn("hi", run_id="c")
    await chat.acting_as("{x}").turn("hi", run_id="c")
    assert (await chat.acting_as("a").resume("b:run:c")).status == 404
    assert (await chat.acting_as("{x}").resume("c:frames")).status == 404


async def test_only_the_back_end_gets_full_blocks(chat, model, ledger):
    model.on("pay", ToolCall("pay"), "Paid")
    stream = await chat.turn("pay", context=ledger.context, conversation_id="c")
    user = chat.acting_as(headers={"Authorization": f"Bearer {user_token('ada')}"})
    assert "secret receipt" in str((await chat.run(stream.run_id))["messages"])
    assert "secret receipt" in str(await chat.conversation("c"))
    assert "secret receipt" not in str([stream.raw, await user.run(stream.run_id), await user.conversation("c")])


async def test_each_run_is_reported_once_and_without_text(chat, path):
    await chat.turn("private words", run_id="r")
    await chat.turn("private words", run_id="r")
    [completed] = await async_wait_until(lambda: chat.service.emitted(Completed))
    assert (completed.status, completed.scope.dispatch_path, completed.usage.output_tokens) == ("completed", path, 5)
    assert (completed.scope.workflow_run_id is not None) == (path == "workflow") == bool(chat.service.emitted(Started))
    assert [record.outcome for record in chat.service.emitted(Dispatched)] == ["started", "duplicate"]
    assert "private" not in str(chat.service.records)


async def test_an_idle_stream_gets_comments(serve, model, monkeypatch):
    monkeypatch.setattr(sse, "TICK_SECONDS", 0.05)
    model.on("wait", Hold())
    chat = await serve(**INLINE)
    stream = await chat.start("wait")
    async with chat.http.get(f"{chat.url}/api/claude/runs/{stream.run_id}/stream", headers=chat.headers) as response:
        async with asyncio.timeout(30):
            while await response.content.readline() != b": keep-alive\n":
                pass
        assert not response.content.at_eof()


async def test_a_reader_that_stops_reading_is_dropped_and_can_resume(serve, model, monkeypatch):
    monkeypatch.setattr(sse, "TICK_SECONDS", 0.2)
    model.on("flood", Text(*["x" * 50_000] * 300))
    chat = await serve(**INLINE)
    stalled = await chat.start("flood")
    await async_wait_until(lambda: chat.service.emitted(StreamDropped))
    assert "done" not in (await stalled.finish()).events
    monkeypatch.setattr(sse, "TICK_SECONDS", 10)
    assert (await stalled.follow(chat)).outcome == "completed" and len(stalled.text) == 50_000 * 300
