import pytest
from playwright.async_api import expect

from turnkeep.testing import Hold, HttpError, Text, Thinking, ToolCall

pytestmark = pytest.mark.asyncio(loop_scope="module")

WEB = {"type": "web_search_result_location", "url": "https://example.com/tea", "title": "Tea", "cited_text": "Tea."}


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_an_answer_survives_a_reload_a_second_tab_and_a_killed_worker(page, own_cluster, stage, token):
    stage.script(Text("The first attempt ", Hold()), "The whole answer.")
    doomed, gateway = own_cluster.worker(wait=False), own_cluster.serve(worker=False)
    doomed.wait_ready()
    await page.goto(f"{gateway.url}/#token={token}")
    await say(page, "Tell me")
    await expect(page.locator(".prose")).to_have_text("The first attempt")
    assert token not in page.url
    spare = own_cluster.worker(wait=False)
    await page.reload()
    second = await page.context.new_page()
    await second.goto(page.url)
    for tab in (page, second):
        await expect(tab.locator(".prose")).to_have_text("The first attempt")
    spare.wait_ready()
    doomed.kill()
    for tab in (page, second):
        await expect(tab.locator(".prose")).to_have_text("The whole answer.")
        await expect(tab.locator(".badge")).to_have_text("workflow")
        await expect(button(tab, "Regenerate")).to_be_visible()

    stage.script(Text("Live in both ", Hold()))
    await say(page, "More")
    await expect(second.locator(".prose").last).to_have_text("Live in both")
    await button(second, "Stop").click()
    await expect(page.locator(".facts").last).to_contain_text("Stopped")


async def test_every_kind_of_part_is_drawn_live_and_from_history(page, gateway, stage, token):
    stage.script(
        [Thinking("Let me see."), ToolCall("look_up", {"item": "tea"}), ToolCall("buy", {"item": "tea"})],
        [Text("😀 Tea is **good**.", citations=[WEB]), ' So:\n```ui-price\n{"item": "tea", "euros": 3}\n```\n'],
    )
    await page.goto(f"{gateway.url}/#token={token}")
    await say(page, "Buy tea")
    await expect(page.get_by_role("group", name="Run buy?")).to_contain_text("tea")
    await page.reload()
    await button(page, "Approve").press("Enter")
    for _ in ("live", "stored"):
        await expect(button(page, "Regenerate")).to_be_visible()
        await expect(page.locator(".thinking p")).to_have_text("Let me see.")
        await expect(page.locator(".tool.done .heading code")).to_have_text(["look_up", "buy"])
        await expect(page.locator(".tool pre").last).to_have_text('"bought tea"')
        assert await page.locator(".prose p").inner_html() == "😀 Tea is <strong>good</strong>.<sup>1</sup> So:"
        await expect(page.get_by_role("link", name="Tea", exact=True)).to_have_attribute("href", WEB["url"])
        await expect(page.locator(".component dd")).to_have_text(["tea", "3"])
        await expect(page.locator(".badge")).to_have_text("workflow")
        await page.reload()


async def test_markup_stays_text_and_no_image_is_loaded(page, gateway, stage, token, recorder):
    markup = f"<img src='{recorder.url}/a' onerror='window.ran = 1'><script>window.ran = 1</script>"
    answer = f"{markup}\n\n![chart]({recorder.url}/b) [run](javascript:window.ran=1) [in](#token=x) List<T>"
    stage.script(Text(answer, citations=[WEB | {"url": "javascript:window.ran=1", "title": markup}]))
    await page.goto(f"{gateway.url}/#token={token}")
    await say(page, markup)
    await expect(button(page, "Regenerate")).to_be_visible()
    await expect(page.locator(".question")).to_have_text(markup)
    await expect(page.locator(".prose")).to_contain_text("List<T>")
    await expect(page.locator("#turns a")).to_have_text(["chart"])
    assert await page.locator("#turns :is(img, script), #conversations img").count() == 0
    assert (await page.evaluate("window.ran"), recorder.requests) == (None, [])


async def test_stop_regenerate_deny_and_past_conversations(page, gateway, stage, token):
    stage.script(Text("Partly ", Hold()), HttpError(400), "Again.", ToolCall("buy", {"item": "gin"}), "Not bought.")
    await page.goto(f"{gateway.url}/#token={token}")
    await say(page, "First chat")
    await expect(page.locator(".prose")).to_have_text("Partly")
    await page.keyboard.press("Escape")
    await expect(page.locator(".facts")).to_contain_text("Stopped")
    await button(page, "Regenerate").click()
    await expect(page.locator(".error")).to_contain_text("rejected")
    await page.reload()
    await expect(page.locator(".error")).to_contain_text("rejected")
    await button(page, "Regenerate").click()
    await expect(page.locator(".prose")).to_have_text("Again.")
    assert len(stage.requests[-1].messages) == 1

    await page.keyboard.press("Alt+n")
    await expect(page.locator("#welcome")).to_be_visible()
    await say(page, "Second chat")
    await button(page, "Deny").click()
    await expect(page.locator(".prose")).to_have_text("Not bought.")
    await expect(page.locator(".tool .state")).to_have_text("Denied")
    await page.get_by_role("link", name="First chat").click()
    await expect(page.locator(".prose")).to_have_text("Again.")
    page.once("dialog", lambda dialog: dialog.accept())
    await button(page, "Delete First chat").click()
    await expect(page.locator("#conversations a")).to_have_text(["Second chat"])
    await expect(page.locator("#welcome")).to_be_visible()


async def test_a_message_waits_out_a_503_and_is_kept_when_refused(page, gateway, stage, token):
    stage.script("Hello.")
    posted = []

    async def refuse_twice(route):
        posted.append(route.request.post_data_json["run_id"])
        if len(posted) > 2:
            return await route.continue_()
        error = {"code": "refused", "message": "Not now.", "retryable": True}
        return await route.fulfill(status=[429, 503][len(posted) - 1], json={"error": error})

    await page.route("**/api/claude", refuse_twice)
    await page.goto(gateway.url)
    await page.get_by_label("Token").fill(f" Bearer {token} ")
    await page.keyboard.press("Enter")
    await say(page, "Hi")
    await expect(page.get_by_role("alert")).to_have_text("Not now.")
    await expect(page.get_by_label("Message")).to_have_value("Hi")
    await button(page, "Send").click()
    await expect(page.locator(".prose")).to_have_text("Hello.")
    assert len(posted) == 3 and posted[1] == posted[2]
