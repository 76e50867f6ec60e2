"""Real Chromium, driven by Playwright's async API.

async with open_browser() as browser:
    page, problems = await open_page(browser)
"""

import os
import shutil
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from turnkeep.testing.processes import HOST

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}",
]
PATIENCE_MS = 45_000


def require_program(*names):
    """The first of these on PATH. Without one the test is skipped, except in CI, where it fails."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH.")


@asynccontextmanager
async def open_browser():
    program = require_program(*NAMES)
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=FLAGS)
        try:
            yield browser
        finally:
            await browser.close()


async def open_page(browser, **options):
    """A page in a new context, and a list that gathers its script errors, CSP violations and off-host requests."""
    context = await browser.new_context(**{"viewport": {"width": 1200, "height": 800}, **options})
    context.set_default_timeout(PATIENCE_MS)
    problems = []

    def on_console(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    def on_request(request):
        if request.url.startswith("http") and urlsplit(request.url).hostname != HOST:
            problems.append(f"Request to {request.url}")

    context.on("weberror", lambda error: problems.append(str(error.error)))
    context.on("console", on_console)
    context.on("request", on_request)
    return await context.new_page(), problems
