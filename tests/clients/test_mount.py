import asyncio
import os
import re
import signal
import sys
import uuid
from contextlib import contextmanager

import httpx2
import pytest
from playwright.async_api import expect

from tests.support import wait_until
from tests.support.cluster import ROOT, START_SECONDS, answers
from turnkeep.testing import ToolCall
from turnkeep.testing.processes import HOST, Child, free_port

pytestmark = pytest.mark.asyncio(loop_scope="module")

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture(scope="module")
def start_host(stage, tmp_path_factory, redis_url, temporal_address):
    @contextmanager
    def start():
        port, log = free_port(), tmp_path_factory.mktemp("host") / "log"
        env = os.environ | stage.model.environment | {"REDIS_URL": redis_url, "TEMPORAL_ADDRESS": temporal_address}
        env |= {
            "TURNKEEP_DEPLOYMENT": f"test-{uuid.uuid4().hex[:12]}",
            "TURNKEEP_CHAT_PAGE": "1",
            "PYTHONUNBUFFERED": "1",
        }
        command = [sys.executable, "-m", "uvicorn", "tests.clients.host:api", "--host", HOST, "--port", str(port)]
        host = Child(command, env=env, log=log, cwd=ROOT)
        host.url, host.read_log = f"http://{HOST}:{port}", log.read_text
        try:
            wait_until(lambda: answers(f"{host.url}/agent/readyz"), START_SECONDS, message=f"the host; see {log}")
            yield host
        finally:
            host.kill()

    return start


@pytest.fixture(scope="module")
def host(start_host):
    with start_host() as host:
        yield host


def signed_in(host, user):
    return httpx2.AsyncClient(base_url=host.url, cookies={"session": user} if user else {}, timeout=60)


async def test_the_hosts_sign_in_decides(host, stage):
    stage.script("Hi.")
    async with signed_in(host, "ann") as ann:
        answer = await ann.post("/agent/api/claude", json=HELLO)
        assert answer.headers["x-dispatch-path"] == "workflow" and '"completed"' in answer.text
        from_a_form = {"Sec-Fetch-Site": "cross-site", "Content-Type": "text/plain"}
        assert (await ann.post("/agent/api/claude", json=HELLO, headers=from_a_form)).status_code == 403
    for user, status in (("ann", 200), ("bob", 404), (None, 401), ("banned", 403)):
        async with signed_in(host, user) as http:
            assert (await http.get(f"/agent/api/claude/runs/{answer.headers['x-run-id']}")).status_code == status


async def test_a_route_of_the_host_speaks_its_own_protocol(host, stage):
    stage.script("One two")
    async with signed_in(host, "ann") as ann, signed_in(host, None) as nobody:
        answer = await ann.post("/ask?question=Count")
        assert answer.text == 'id: 2\nevent: token\ndata: "One "\n\nid: 3\nevent: token\ndata: "two"\n\n'
        assert (await ann.get(f"/ask/{answer.headers['x-run-id']}?first=3")).text == answer.text.split("\n\n", 1)[1]
        assert (await ann.post("/ask?question=")).status_code == 400
        assert (await nobody.post("/ask?question=Count")).status_code == 401


async def test_the_hosts_logging_is_left_alone_and_gets_no_message_text(host):
    async with signed_in(host, "ann") as ann:
        await ann.post("/ask?question=")
        await ann.post("/agent/api/claude", json=HELLO | {"context": {"fail": "private-words"}})
    log = host.read_log()
    assert re.search(r"^\d.*\[info +\] host_event", log, re.MULTILINE)
    assert re.search(r'^host-format turnkeep \{.*"before_turn_failed".*ValueError', log, re.MULTILINE)
    assert "private-words" not in log


async def test_the_chat_page_works_under_the_prefix_with_a_cookie(host, stage, page):
    stage.script("Mounted.")
    await page.context.add_cookies([{"name": "session", "value": "cat", "url": host.url}])
    await page.goto(f"{host.url}/agent")
    await page.get_by_label("Message").fill("Hello")
    await page.keyboard.press("Enter")
    await expect(page.locator(".prose")).to_have_text("Mounted.")


async def test_shutdown_does_not_wait_for_open_streams(start_host, stage):
    stage.script(ToolCall("buy", {"item": "tea"}))
    with start_host() as host:
        async with signed_in(host, "ann") as ann, ann.stream("POST", "/agent/api/claude", json=HELLO) as stream:
            events = []
            async for event in httpx2.EventSource(stream):
                events.append(event.event)
                if event.event == "approval":
                    host.send(signal.SIGTERM)
        await asyncio.to_thread(host.wait, 60)
        assert events[-1] == "approval"
        assert "Application shutdown complete" in host.read_log()
