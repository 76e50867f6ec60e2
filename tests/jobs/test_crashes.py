"""Real processes, killed."""

import asyncio
from contextlib import suppress

import httpx2

from tests.jobs.conftest import BACK_END
from tests.jobs.sending import ANSWER, JOB_ENV, RESULT, radar
from tests.support import FaultProxy, async_wait_until
from turnkeep.demo import app
from turnkeep.testing import Hold, ToolCall


def held_after_a_tool(hold):
    return [ToolCall("get_portfolio"), [hold, ANSWER], ANSWER]


def settings(jobs, **more):
    return JOB_ENV | jobs.model.environment | {"TURNKEEP_CALLBACK_URL": jobs.receiver.url} | more


async def send_and_lose_the_answer(gateway):
    async with httpx2.AsyncClient(timeout=60) as http:
        with suppress(httpx2.TransportError):
            await http.post(f"{gateway.url}/api/radar/start", json=radar(), headers=BACK_END)


async def test_a_gateway_killed_between_claim_and_start_leaves_the_job_to_its_sender(serve, cluster, temporal_address):
    jobs = await serve(app=app)
    with FaultProxy(temporal_address) as temporal:
        temporal.hang()
        env = settings(jobs, TEMPORAL_ADDRESS=temporal.address)
        doomed = await asyncio.to_thread(cluster.serve, worker=False, env=env)
        sending = asyncio.create_task(send_and_lose_the_answer(doomed))
        await jobs.until(status="QUEUED")
        doomed.kill()
        await sending
    statuses = await jobs.until_taken(radar())
    assert (statuses[0], statuses[-1]) == (503, 202)
    assert [each["result"] for each in await jobs.callbacks()] == [RESULT]
    assert len(jobs.model.requests) == 1


async def test_a_redelivery_resumes_the_journal_of_a_dead_inline_gateway(serve, cluster):
    hold = Hold()
    jobs = await serve("inline", held_after_a_tool(hold), app=app, worker=False, TURNKEEP_RADAR_CONCURRENCY=1)
    doomed = await asyncio.to_thread(cluster.serve, worker=False, env=settings(jobs, WORKFLOW_DISPATCH_RADAR="off"))
    sending = asyncio.create_task(send_and_lose_the_answer(doomed))
    await async_wait_until(hold.reached.is_set)
    doomed.kill()
    await sending
    await jobs.until(status="AWAITING_REDELIVERY", failed_attempts=1)
    assert await jobs.until_taken(radar()) == [200]
    assert [each["result"] for each in await jobs.callbacks()] == [RESULT]
    assert [bool(request.tool_results) for request in jobs.model.requests] == [False, True, True]


async def test_a_job_keeps_its_slot_and_its_journal_when_its_worker_dies(serve, cluster):
    hold, cap = Hold(), {"TURNKEEP_RADAR_CONCURRENCY": 1}
    jobs = await serve("workflow", held_after_a_tool(hold), app=app, worker=False, **cap)
    doomed = cluster.worker(env=settings(jobs, **cap), wait=False)
    await jobs.run(radar(prompt="first"))
    await async_wait_until(hold.reached.is_set, 90)
    await jobs.run(radar(execution_id="e2", prompt="second"))
    await jobs.until("/executions", running=1, queued=1)
    doomed.kill()
    heir = await serve(app=app, **cap)
    assert [each["result"] for each in await jobs.callbacks(2)] == [RESULT, RESULT]
    calls = [(request.user_text, bool(request.tool_results)) for request in heir.model.requests]
    assert calls == [("first", True), ("second", False)]
