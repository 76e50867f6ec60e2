import base64
import random

from tests.chat.app import new_app
from tests.chat.conftest import INLINE
from tests.support import async_wait_until
from turnkeep import Agent, App
from turnkeep.testing import Hold, HttpError, Text, Thinking, ToolCall


def texts(messages):
    return [each["content"] if isinstance(each["content"], str) else each["content"][-1]["text"] for each in messages]


def stored_bytes(redis, deployment):
    return sum(redis.memory_usage(key, samples=0) for key in redis.keys(f"*{deployment}*:user:*"))


async def test_the_server_keeps_the_history(chat, model):
    for said in ("one", "two"):
        await chat.turn(said, conversation_id="c")
    await chat.turn("elsewhere", conversation_id="d")
    assert texts(model.calls("two")[0].messages) == ["one", "Echo: one", "two"]
    conversation = await chat.conversation("c")
    assert texts(conversation["messages"]) == ["one", "Echo: one", "two", "Echo: two"]
    assert (conversation["title"], conversation["live_run_id"]) == ("one", None)
    _, page = await chat.call("GET", "/api/claude/conversations?limit=1")
    assert ([each["id"] for each in page["conversations"]], page["next_offset"]) == (["d"], 1)


async def test_forks_edit_and_regenerate(chat, model):
    for said in ("one", "two"):
        await chat.turn(said, conversation_id="c")
    _, first_answer, second_question, _ = (each["id"] for each in (await chat.conversation("c"))["messages"])

    async def fork(parent, *said):
        messages = [{"role": "user", "content": each} for each in said]
        stream = await chat.turn("", conversation_id="c", parent_message_id=parent, messages=messages)
        return stream.status if stream.error else texts((await chat.conversation("c"))["messages"])

    model.on("two", "Another go")
    assert await fork(second_question) == ["one", "Echo: one", "two", "Another go"]
    assert await fork(first_answer, "2") == ["one", "Echo: one", "2", "Echo: 2"]
    assert await fork("root", "1") == ["1", "Echo: 1"]
    assert (await fork("msg_nowhere", "x"), await fork(first_answer)) == (404, 400)


async def test_a_history_that_was_read_can_be_imported(chat, model):
    model.on("one", [Thinking("hm"), ToolCall("quote", {"symbol": "A"})], "1.5")
    await chat.turn("one", conversation_id="old")
    history = (await chat.conversation("old"))["messages"]
    stream = await chat.turn("", conversation_id="new", messages=[*history, {"role": "user", "content": "two"}])
    assert stream.outcome == "completed" and len((await chat.conversation("new"))["messages"]) == len(history) + 2


async def test_a_conversation_has_one_turn_at_a_time(chat, model):
    model.on("long", Text("a", hold := Hold()))
    live = await (await chat.start("long", conversation_id="c")).until("text")
    second = await chat.start("more", conversation_id="c")
    assert (second.status, second.error["code"], second.error["live_run_id"]) == (409, "conversation_busy", live.run_id)
    assert (await chat.conversation("c"))["live_run_id"] == live.run_id
    hold.release()
    await live.finish()
    assert (await chat.turn("more", conversation_id="c")).outcome == "completed"


async def test_the_history_is_valid_after_every_kind_of_ending(chat, model, ledger):
    model.on("fails", HttpError(400))
    model.on("cancelled in text", [Thinking("hm"), Text("par", Hold())])
    model.on("cancelled in a tool", [Thinking("hm"), ToolCall("slow_pay")])
    model.on("left waiting", [Thinking("hm"), ToolCall("order")])
    options = {"conversation_id": "c", "context": ledger.context}
    assert (await chat.turn("fails", **options)).outcome != "completed"
    for said, event in (("cancelled in text", "text"), ("cancelled in a tool", "tool_call")):
        await chat.cancel((await (await chat.start(said, **options)).until(event)).run_id)
    waiting = await chat.start("left waiting", **options)
    await async_wait_until(lambda: chat.has_status(waiting.run_id, "waiting"))

    assert (await chat.turn("next", **options)).outcome == "completed"
    assert (await waiting.finish()).data("done")[0]["stop_reason"] == "superseded"
    assert not any(request.rejection for request in model.requests) and "order-1" not in ledger.lines


async def test_it_still_works_after_a_deploy_changed_the_prompt(serve, model):
    old, new = [await serve(new_app(system), worker=False, **INLINE) for system in ("Old.", "New.")]
    for number, chat in enumerate((old, old, new, new, old)):
        model.on(f"q{number}", [Thinking("hm"), "a"])
        assert (await chat.turn(f"q{number}", conversation_id="c")).outcome == "completed"
    assert [str(request.messages).count("signature") for request in model.requests] == [0, 1, 0, 1, 0]


async def test_a_turn_note_reaches_the_model_and_not_the_reader(serve, model):
    chat = await serve(App(chat=Agent(turn_note=lambda context: f"Page {context['page']}")))
    for page in (1, 2):
        model.on(f"Page {page}", "Hello")
        await chat.turn("hi", conversation_id="c", context={"page": page})
    assert "Page 1" in str(model.requests[1].messages[0]) and "Page 2" in str(model.requests[1].messages[2])
    assert "Page" not in str(await chat.conversation("c"))


async def test_an_attachment_is_stored_once_and_later_turns_write_only_their_own(serve, model, redis, deployment):
    chat, data = await serve(), base64.b64encode(random.Random(1).randbytes(750_000)).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    for said in ("what?", "edited"):
        messages = [{"role": "user", "content": [image, {"type": "text", "text": said}]}]
        await chat.turn("", conversation_id="c", parent_message_id="root", messages=messages)
    received = redis.info("stats")["total_net_input_bytes"]
    await chat.turn("more", conversation_id="c")
    assert redis.info("stats")["total_net_input_bytes"] - received < len(data) / 4
    assert model.calls("more")[0].messages[0]["content"][0]["source"]["data"] == data
    assert len(data) < stored_bytes(redis, deployment) < 1.5 * len(data)


async def test_erasing_leaves_no_content_and_a_live_turn_cannot_bring_it_back(chat, model, redis, deployment):
    model.on("secret two", Text("secret ", hold := Hold(), "secret"))
    await chat.turn("secret one", run_id="a:b", conversation_id="c", context={"a": "secret"})
    live = await (await chat.start("secret two", conversation_id="c")).until("text")
    assert (await chat.call("DELETE", "/api/claude/conversations/c"))[0] == 204
    hold.release()
    assert (await live.finish()).outcome == "cancelled"
    again = await chat.start("secret one", run_id="a:b", conversation_id="c", context={"a": "secret"})
    assert again.status == 410 and (await chat.resume(live.run_id)).status == 404
    assert (await chat.conversation("c"))["error"]["code"] == "not_found"
    keys = redis.keys(f"*{deployment}*:user:*:run:*") + redis.keys(f"*{deployment}*conversation*")
    assert len(keys) == 2 and "secret" not in str([redis.hgetall(key) for key in keys])


async def test_conversations_can_be_given_a_lifetime(serve):
    chat = await serve(worker=False, TURNKEEP_CONVERSATION_TTL_SECONDS=1, **INLINE)
    await chat.turn("hi", conversation_id="c")

    async def gone():
        return (await chat.call("GET", "/api/claude/conversations"))[1]["conversations"] == []

    await async_wait_until(gone)
