"""The real `useChat`, in Chromium."""

import asyncio
import base64

import pytest

from tests.clients.bundle import use_chat_bundle
from turnkeep.testing import Break, Hold, HttpError, Text, Thinking, ToolCall

pytestmark = pytest.mark.asyncio(loop_scope="module")

WEB = {"type": "web_search_result_location", "url": "https://example.com/tea", "title": "Tea", "cited_text": "Tea."}


class UseChat:
    def __init__(self, page, bundle, url, token):
        self.page, self.bundle, self.url, self.token = page, bundle, url, token

    async def open(self, *, resume=False):
        """As an app loads a chat: the stored messages, then the live turn."""
        await self.page.goto(f"{self.url}/healthz")
        await self.page.add_script_tag(path=self.bundle)
        messages = (await (await self.call("GET", "/chat-1")).json()).get("messages", [])
        options = {"id": "chat-1", "token": self.token, "messages": messages, "resume": resume}
        await self.page.evaluate("mount", options)
        await self.page.wait_for_function("window.chat")
        return self

    async def call(self, method, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        return await self.page.request.fetch(f"{self.url}/api/ai-sdk/chat{path}", method=method, headers=headers)

    async def do(self, action):
        await self.page.evaluate(f"void chat.{action}")

    async def until(self, text, status="ready"):
        shown = "([text, status]) => chat.status == status && JSON.stringify(chat.messages.at(-1) ?? '').includes(text)"
        await self.page.wait_for_function(shown, arg=[text, status])
        return await self.page.evaluate("chat.messages")

    async def say(self, text, expecting, status="ready"):
        await self.do(f"sendMessage({{text: {text!r}}})")
        return await self.until(expecting, status)


def outline(message):
    return [
        (part["type"], part.get("text") or part.get("state") or part.get("url") or part.get("data"))
        for part in message["parts"]
        if part["type"] != "step-start"
    ]


def texts(request):
    return [block["text"] for message in request.messages for block in message["content"] if block["type"] == "text"]


@pytest.fixture
def chat(page, gateway, token, pytestconfig):
    return UseChat(page, use_chat_bundle(pytestconfig.cache.mkdir("use-chat")), gateway.url, token)


async def test_every_kind_of_part_arrives_and_history_keeps_its_blocks(chat, stage):
    calls = [ToolCall("look_up", {"item": "tea"}), ToolCall("check_credit", {"account": "hidden-account"})]
    price = '\n```ui-price\n{"item": "tea", "euros": 3}\n```\n'
    stage.script([Thinking("Hm."), "Looking.", *calls], [Text("Three.", citations=[WEB]), price], "Welcome.")
    await chat.open()
    _, answer = await chat.say("Tea?", "completed")
    assert [part for part in outline(answer) if part[1] != "\n"] == [
        ("reasoning", "Hm."),
        ("text", "Looking."),
        ("tool-look_up", "output-available"),
        ("tool-check_credit", "output-available"),
        ("data-progress", {"item": "tea"}),
        ("text", "Three.\n"),
        ("source-url", WEB["url"]),
        ("data-ui", {"component": "price", "props": {"item": "tea", "euros": 3}}),
    ]
    await chat.open()
    _, stored = await chat.until("Three.")
    assert sorted(map(str, outline(stored))) == sorted(str(p) for p in outline(answer) if p[0] != "data-progress")
    for message in (answer, stored):
        assert message["id"] == answer["metadata"]["runId"]
        assert [part["output"] for part in message["parts"] if "output" in part] == [{"euros": 3}, None]
        assert "hidden-account" not in str(message) and "secret-limit" not in str(message)

    await chat.say("Thanks", "Welcome.")
    kinds = [block["type"] for message in stage.requests[-1].messages for block in message["content"]]
    assert (kinds.count("thinking"), kinds.count("tool_use"), kinds.count("tool_result")) == (1, 2, 2)


async def test_approvals_continue_the_same_run_even_after_a_reload(chat, stage):
    calls = [ToolCall("buy", {"item": item}, id=item) for item in ("tea", "gin")]
    stage.script(
        ["Asking.", ToolCall("look_up", {"item": "tea"}), *calls], ToolCall("buy", {"item": "jam"}, id="jam"), "Done."
    )
    await chat.open()
    _, asking = await chat.say("Shop", "approval-requested")
    await chat.do("addToolApprovalResponse({id: 'tea', approved: true})")
    await chat.do("addToolApprovalResponse({id: 'gin', approved: false})")
    await chat.until('"jam"')
    await chat.open(resume=True)
    await chat.until("approval-requested")
    await chat.do("addToolApprovalResponse({id: 'jam', approved: true})")
    _, answer = await chat.until("completed")
    assert answer["id"] == asking["id"] and len(stage.requests) == 3
    assert [part for part in outline(answer) if part[0] != "data-progress"] == [
        ("text", "Asking."),
        ("tool-look_up", "output-available"),
        ("tool-buy", "output-available"),
        ("tool-buy", "output-denied"),
        ("tool-buy", "output-available"),
        ("text", "Done."),
    ]


async def test_edit_and_regenerate_fork_the_conversation(chat, stage):
    stage.script("A1", "A2", "A3", "A4", "A5", "A6", "A7")
    await chat.open()
    await chat.say("Q1", "A1")
    await chat.say("Q2", "A2")
    for expected in ("A3", "A4"):
        await chat.do("regenerate()")
        await chat.until(expected)
        assert texts(stage.requests[-1]) == ["Q1", "A1", "Q2"]
    await chat.open()
    for text, expected in (("Edited", "A5"), ("Q1", "A6")):
        await chat.do(f"sendMessage({{text: '{text}', messageId: chat.messages[0].id}})")
        await chat.until(expected)
        assert texts(stage.requests[-1]) == [text]
    await chat.say("Q3", "A7")
    assert texts(stage.requests[-1]) == ["Q1", "A6", "Q3"]


async def test_a_reload_resumes_and_rewind_resets_the_step(chat, stage):
    hold = Hold()
    stage.script(
        ["First.", ToolCall("check_credit", {"account": "a"})], Text("Wrong ", hold, Break("overloaded")), "Right."
    )
    await chat.open()
    await chat.say("Go", "Wrong", "streaming")
    await chat.open(resume=True)
    await chat.until("Wrong", "streaming")
    hold.release()
    _, answer = await chat.until("completed")
    assert outline(answer) == [("text", "First."), ("tool-check_credit", "output-available"), ("text", "Right.")]
    assert (await chat.call("GET", "/chat-1/stream")).status == 204


async def test_stop_only_disconnects_and_the_cancel_route_cancels(chat, stage):
    stage.script(Text("Slow ", Hold()), HttpError(400), "Fine.")
    await chat.open()
    await chat.say("Go", "Slow", "streaming")
    await chat.do("stop()")
    await chat.until("Slow")
    assert (await (await chat.call("GET", "/chat-1")).json())["live_run_id"]
    assert (await chat.call("POST", "/chat-1/cancel")).status == 204
    await chat.say("Again", "model_rejected", "error")
    await chat.do("regenerate()")
    await chat.until("Fine.")
    assert [text.strip() for text in texts(stage.requests[-1])] == ["Go", "Slow", "Again"]


async def test_files_reach_the_model(chat, stage):
    stage.script(Text("Seen.", citations=[{"type": "char_location", "document_index": 0, "document_title": "a.txt"}]))
    await chat.open()
    await chat.page.evaluate("""() => {
        const files = new DataTransfer();
        files.items.add(new File(["héllo"], "a.txt", {type: "text/plain"}));
        files.items.add(new File(["png"], "b.png", {type: "image/png"}));
        chat.sendMessage({text: "Look", files: files.files});
    }""")
    _, answer = await chat.until("completed")
    document, image, _ = stage.requests[0].messages[0]["content"]
    assert (document["title"], document["source"]["data"]) == ("a.txt", "héllo")
    assert base64.b64decode(image["source"]["data"]) == b"png"
    assert answer["parts"][-1]["type"] == "source-document"


async def test_a_stopping_gateway_is_an_error_from_which_the_stream_resumes(chat, own_cluster, stage):
    hold = Hold()
    stage.script(Text("Before ", hold, "after."))
    worker, first = own_cluster.worker(wait=False), own_cluster.serve(worker=False)
    worker.wait_ready()
    chat.url = first.url
    await chat.open()
    await chat.say("Go", "Before", "streaming")
    await asyncio.to_thread(first.stop)
    await chat.until("Before", "error")
    own_cluster.serve(worker=False, port=first.port)
    await chat.do("resumeStream()")
    await chat.until("Before", "streaming")
    hold.release()
    _, answer = await chat.until("completed")
    assert outline(answer) == [("text", "Before after.")]
