"""The console in real Chromium, against a real gateway."""

import asyncio
from urllib.parse import urlsplit

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.console.site import MARKUP, TEMPORAL_UI
from tests.support import OPERATOR_TOKEN
from tests.support.browser import open_browser, open_page

KEY = "workflow-dispatch:chat"

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with open_browser() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def visit(site, browser):
    found = []

    async def visit(path=f"/console#token={OPERATOR_TOKEN}", **options):
        page, problems = await open_page(browser, **options)
        found.append(problems)
        if path:
            await page.goto(site.gateway.url + path)
        return page

    yield visit
    for context in browser.contexts:
        await context.close()
    assert not any(found)


def status(page):
    return page.get_by_role("region", name="Status")


async def confirm(page, verb):
    await page.locator("#confirm").get_by_role("button", name=verb, exact=True).click()
    await expect(page.locator("#confirm")).to_be_hidden()


async def test_token_is_asked_for_and_kept_until_signing_out(visit):
    page = await visit("/console")
    for token in ("wrong-é✓", f" Bearer {OPERATOR_TOKEN} "):
        await expect(page.get_by_label("Operator token")).to_be_focused()
        await page.get_by_label("Operator token").fill(token)
        await page.keyboard.press("Enter")
        if "wrong" in token:
            await expect(page.get_by_role("alert")).to_have_text("The gateway refused that token.")
    await expect(status(page)).to_contain_text("All clear")
    await page.reload()
    await expect(status(page)).to_contain_text("All clear")
    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_label("Operator token")).to_be_visible()
    assert await page.evaluate("sessionStorage.length") == 0


async def test_it_fits_a_dark_phone_under_a_prefix_and_drops_the_token_from_the_address(site, visit):
    site.turn("r" * 128, user="u" * 200)
    page = await visit(None, viewport={"width": 360, "height": 740}, color_scheme="dark", has_touch=True)
    outside = []

    async def proxy(route):
        if urlsplit(route.request.url).path.startswith("/ops/"):
            await route.continue_(url=route.request.url.replace("/ops/", "/", 1))
        else:
            outside.append(route.request.url)
            await route.abort()

    await page.route("**/*", proxy)
    await page.goto(f"{site.gateway.url}/ops/console#token={OPERATOR_TOKEN}")
    await expect(status(page)).to_contain_text("All clear")
    await expect(page.locator(".runs")).to_contain_text("r" * 128)
    await expect(page.get_by_role("figure").filter(has_text="Failed")).to_contain_text("0%")
    assert (page.url, outside) == (f"{site.gateway.url}/ops/console", [])
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")


async def test_updates_spare_what_is_being_typed_and_the_keyboard_can_set_and_kill(site, visit, redis):
    page = await visit()
    card, box = page.get_by_role("article", name="chat"), page.get_by_label("Percentage of chat users")
    await card.get_by_text("What each gateway sees (1)").press("Enter")
    await box.press_sequentially("2")
    redis.set(KEY, "internal")
    await expect(card.get_by_role("cell", name="Internal users on workflow")).to_be_visible()
    await expect(box).to_be_focused()

    await page.keyboard.type("5%\n")
    await expect(page.get_by_role("dialog")).to_contain_text("Set chat to 25%?")
    await page.keyboard.type(f"{MARKUP}\n")
    await expect(card.locator(".effect")).to_have_text("25% on workflow")
    await expect(page.locator("#audit li").first).to_contain_text(f"operator (API): {MARKUP}")
    await expect(box).to_be_focused()

    await page.keyboard.type("lots\n\n")
    await expect(page.get_by_role("dialog")).to_contain_text("'lots' is not off, internal or a percentage")
    await page.keyboard.press("Escape")
    await expect(box).to_have_value("lots")
    assert redis.get(KEY) == b"25"

    for key in ("Shift+Tab", "Enter", "Enter"):
        await page.keyboard.press(key)
    await expect(card.locator(".effect")).to_have_text("All inline")
    assert redis.get(KEY) == b"off"


async def test_a_rollout_is_started_steered_and_aborted(visit, redis):
    page = await visit()
    rollout, key = page.get_by_role("region", name="Rollout"), "workflow-dispatch:radar"
    await page.get_by_role("radio", name="chat").press("ArrowRight")
    await expect(rollout).to_contain_text("Rollout of radar")
    await expect(page.get_by_role("region", name="Gates").get_by_text("not enough data")).to_have_count(8)
    await rollout.get_by_role("button", name="Start a rollout").click()
    await page.get_by_label("Stages").fill("10%, 50, 100")
    await page.get_by_label("Baseline").fill("0")
    await confirm(page, "Start")
    await expect(rollout.locator("[aria-current]")).to_contain_text("10%")

    for verb, shown, value in [
        ("Promote", "Running", "50"),
        ("Pause", "Paused", "50"),
        ("Resume", "Running", "50"),
        ("Abort", "Aborted", "off"),
    ]:
        await rollout.get_by_role("button", name=verb).click()
        await confirm(page, verb)
        await expect(rollout.locator(".badge")).to_have_text(shown)
        assert redis.get(key) == value.encode()


async def test_a_run_is_opened_read_as_text_and_cancelled(site, visit):
    site.turn("twin", MARKUP, user=MARKUP, conversation_id="talk")
    held = site.held_turn("twin")
    page = await visit()
    drawer = page.get_by_role("dialog", name="Run", exact=True)

    await page.get_by_label("User id").fill(MARKUP)
    await page.keyboard.press("Enter")
    await expect(page.locator(".runs tbody tr")).to_have_count(1)
    await page.get_by_role("button", name="twin").press("Enter")
    await expect(drawer.get_by_role("list", name="Timeline")).to_contain_text("Completed (end_turn)")
    await expect(drawer).not_to_contain_text("You said")
    await drawer.get_by_role("button", name="Show message text").click()
    await expect(drawer.locator("pre")).to_have_text([MARKUP, f"You said {MARKUP}"])
    assert await page.locator("main img, dialog img, dialog b").count() == 0
    assert (await drawer.get_by_role("link", name="Open in Temporal").get_attribute("href")).startswith(TEMPORAL_UI)
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("button", name="twin")).to_be_focused()

    await page.get_by_label("Run id").fill(" twin ")
    await page.keyboard.press("Enter")
    await drawer.get_by_role("button", name=held).click()
    await drawer.get_by_role("button", name="Cancel run").click()
    await confirm(page, "Cancel run")
    await expect(drawer.locator("header .badge")).to_have_text("cancelled")
    assert site.show(held)["status"] == "cancelled"


async def test_it_says_when_it_is_stale_and_when_something_is_wrong(site, visit, redis):
    page = await visit()
    await expect(status(page)).to_contain_text("All clear")
    site.gateway.freeze()
    try:
        await expect(status(page)).to_contain_text("This page is out of date")
        await expect(page.get_by_role("button", name="Kill chat")).to_be_enabled()
    finally:
        site.gateway.thaw()
    await expect(status(page)).to_contain_text("All clear")

    for number in range(3):
        await asyncio.to_thread(site.turn, f"failing-{number}", "fail")
    redis.set(KEY, "<b>of</b>")
    await expect(status(page)).to_contain_text("workflow runs failed in the last 15 minutes")
    await expect(status(page)).to_contain_text("chat: The key holds “<b>of</b>”")
    await expect(page.locator("#alerts")).to_contain_text("active")
    assert "Needs action" in await page.title()
