"""A job that got a 202 gets one callback after Redis comes back empty, whichever step it was in."""

import asyncio

import pytest

from tests.jobs.sending import ANSWER, RESULT, radar
from tests.jobs.test_queue import workflow_of
from tests.support import async_wait_until
from turnkeep import Agent, App, tool
from turnkeep.runs.jobs import steps
from turnkeep.testing import Hold, ToolCall
from turnkeep.testing.servers import RedisServer


@pytest.fixture
def forgetful(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "QUEUE_PATIENCE_SECONDS", 1)
    with RedisServer(tmp_path / "redis", options=["--appendonly", "no"]) as server:
        yield server


async def accept(jobs):
    assert (await jobs.run(radar())).status_code == 202
    return await workflow_of(jobs)


async def restart(redis, meanwhile=lambda: None):
    redis.kill()
    meanwhile()
    await asyncio.to_thread(redis.start)


async def the_only_callback(jobs, workflow):
    await workflow.result()
    [callback] = await jobs.callbacks()
    return callback


async def test_before_a_worker_took_it(serve, forgetful):
    jobs = await serve(worker=False, REDIS_URL=forgetful.url)
    workflow = await accept(jobs)
    await restart(forgetful)
    await serve(REDIS_URL=forgetful.url)
    assert (await the_only_callback(jobs, workflow))["result"] == RESULT


async def test_in_the_gate(serve, forgetful):
    app, reached, released = App(radar=Agent()), asyncio.Event(), asyncio.Event()

    @app.gate("radar")
    async def gate(call):
        reached.set()
        await released.wait()

    jobs = await serve(app=app, REDIS_URL=forgetful.url)
    workflow = await accept(jobs)
    await reached.wait()
    await restart(forgetful)
    released.set()
    assert (await the_only_callback(jobs, workflow))["result"] == RESULT
    await jobs.until("/executions", running=0, queued=0)


async def test_in_the_queue(serve, forgetful):
    jobs = await serve(REDIS_URL=forgetful.url)
    await jobs.operate("POST", "/pause")
    workflow = await accept(jobs)
    await jobs.until("/executions", queued=1)
    await restart(forgetful)
    assert (await the_only_callback(jobs, workflow))["result"] == RESULT


@pytest.mark.parametrize("repeatable", [True, False])
async def test_in_the_analysis(serve, forgetful, repeatable):
    hold, calls = Hold(), []

    @tool(repeatable=repeatable)
    async def act() -> str:
        """Act."""
        calls.append(1)
        return "done"

    def script(request):
        return [hold, ANSWER] if request.tool_results else ToolCall("act")

    jobs = await serve("workflow", script, app=App(radar=Agent(tools=[act])), REDIS_URL=forgetful.url)
    workflow = await accept(jobs)
    await async_wait_until(hold.reached.is_set)
    await restart(forgetful, hold.release)
    callback = await the_only_callback(jobs, workflow)
    assert (callback["error_class"], len(calls)) == ((None, 2) if repeatable else ("state_lost", 1))


@pytest.mark.parametrize("answered", ["while Redis is down", "once it is back"])
async def test_while_the_receiver_is_taking_the_callback(serve, forgetful, recorder, answered):
    recorder.hang()
    jobs = await serve(REDIS_URL=forgetful.url)
    workflow = await accept(jobs)
    await jobs.callbacks()
    await restart(forgetful, recorder.release if "down" in answered else lambda: None)
    recorder.release()
    assert (await the_only_callback(jobs, workflow))["result"] == RESULT
    assert len(jobs.model.requests) == 1


async def test_between_attempts_at_the_callback(serve, forgetful, recorder):
    taken = []
    recorder.reply = 503
    jobs = await serve(REDIS_URL=forgetful.url)
    workflow = await accept(jobs)
    await jobs.until(delivery_attempts=1)
    await restart(forgetful)
    recorder.reply = lambda request: taken.append(request.json()["result"]) or 200
    await workflow.result()
    assert taken == [RESULT]
    assert len({request.headers["webhook-id"] for request in recorder.requests}) == 1
