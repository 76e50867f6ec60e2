"""The job column of the dispatch table."""

import asyncio

import pytest

from tests.jobs.conftest import BACK_END
from tests.jobs.sending import ANSWER, RESULT, radar
from tests.support import FaultProxy, async_wait_until
from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.contracts.runs import RunRef
from turnkeep.contracts.telemetry import Completed, FellBack
from turnkeep.dispatch import door, job_lane
from turnkeep.testing import Hold


def refused(response):
    assert response.status_code == 503, response.text
    assert int(response.headers["retry-after"]) > 0
    return response.json()["error"]["code"]


async def kill(jobs, redis):
    redis.set("workflow-dispatch:radar", "off")
    resolver = jobs.running.service.engine.parts.control.resolver

    async def obeyed():
        return (await resolver.decide("radar", "ada")).path == "inline"

    await async_wait_until(obeyed)


async def test_twenty_copies_at_once_give_one_analysis_and_the_next_execution_still_runs(serve, path):
    jobs = await serve(path)
    responses = await asyncio.gather(*(jobs.run(radar()) for _ in range(20)))
    assert [response.json().get("duplicate") for response in responses].count(False) == 1
    assert {response.status_code for response in responses} <= {200, 202, 503}
    await jobs.until(delivery="delivered")
    assert len(jobs.model.requests) == 1

    await jobs.run(radar(execution_id="e2"))
    await async_wait_until(lambda: len(jobs.running.emitted(Completed)) == 2)
    assert len(jobs.model.requests) == 2


async def test_a_copy_after_completion_sends_the_stored_result_again(serve, path):
    jobs = await serve(path)
    await jobs.run(radar())
    await jobs.until(delivery="delivered")
    copy = await jobs.run(radar(prompt="Other words."))
    assert (copy.status_code, copy.json()["duplicate"]) == (200, True)
    await jobs.callbacks(2)
    first, second = jobs.receiver.requests
    assert (first.body, first.headers["webhook-id"]) == (second.body, second.headers["webhook-id"])
    assert len(jobs.model.requests) == 1


async def test_a_copy_after_the_kill_key_flipped_finds_the_workflow(serve, redis):
    hold = Hold()
    jobs = await serve("workflow", [[hold, ANSWER], ANSWER])
    assert (await jobs.run(radar())).status_code == 202
    await kill(jobs, redis)
    copy = await jobs.run(radar())
    assert (copy.status_code, copy.json()["duplicate"], copy.json()["dispatch_path"]) == (200, True, "workflow")
    hold.release()
    await jobs.callbacks()
    assert len(jobs.model.requests) == 1
    assert (await jobs.run(radar(execution_id="e2"))).json()["dispatch_source"] == "redis-override"


async def test_a_copy_of_a_job_that_is_running_inline_gets_503(serve):
    hold = Hold()
    jobs = await serve("inline", [[hold, ANSWER]])
    first = asyncio.create_task(jobs.run(radar()))
    await async_wait_until(hold.reached.is_set)
    assert refused(await jobs.run(radar())) == "job_in_progress"
    late = await jobs.run(radar(), headers={"Upstash-Retried": "1"})
    assert int(late.headers["retry-after"]) >= 148, "QStash's own backoff is not shortened"
    hold.release()
    assert (await first).status_code == 200


async def test_a_sender_that_hangs_up_cancels_nothing(serve):
    hold = Hold()
    jobs = await serve("inline", [[hold, ANSWER]])
    sending = asyncio.create_task(jobs.run(radar()))
    await async_wait_until(hold.reached.is_set)
    sending.cancel()
    await asyncio.wait([sending])
    hold.release()
    assert (await jobs.callbacks())[0]["result"] == RESULT


async def test_a_failed_start_is_503_and_its_redelivery_obeys_the_kill_key(serve, redis, temporal_address):
    with FaultProxy(temporal_address) as temporal:
        temporal.refuse()
        jobs = await serve(worker=False, TEMPORAL_ADDRESS=temporal.address)
        assert refused(await jobs.run(radar())) == "start_failed"
        assert not jobs.model.requests
        await kill(jobs, redis)
        again = await jobs.run(radar())
        assert (again.status_code, again.json()["dispatch_path"], again.json()["duplicate"]) == (200, "inline", False)


async def test_a_start_that_went_through_unconfirmed_runs_once(serve, redis, temporal_address):
    with FaultProxy(temporal_address) as temporal:
        jobs = await serve(worker=False, TEMPORAL_ADDRESS=temporal.address)
        link = jobs.running.service.engine.parts.temporal
        await async_wait_until(link.is_up)
        temporal.hold()
        first = asyncio.create_task(jobs.run(radar()))
        await jobs.until(status="QUEUED")
        assert refused(await jobs.run(radar())) == "job_in_progress"
        assert refused(await first) == "start_failed"
        temporal.release()
        temporal.heal()
        await jobs.until_taken(radar())
        worker = await serve()
        await jobs.until(delivery="delivered")

        async def all_workflows_are_over():
            async with link.reach(30) as client:
                query = f"TaskQueue = 'turnkeep-{link.deployment}-jobs' AND ExecutionStatus = 'Running'"
                return not (await client.count_workflows(query)).count

        await async_wait_until(all_workflows_are_over, interval=0.3)
        assert (len(worker.model.requests), len(jobs.receiver.requests)) == (1, 1)


async def test_without_redis_nothing_is_taken(serve, path, redis_server):
    with FaultProxy(redis_server.address) as proxy:
        jobs = await serve(path, REDIS_URL=f"redis://{proxy.address}")
        proxy.refuse()
        assert refused(await jobs.run(radar())) == "claim_unavailable"
        assert refused(await jobs.http.get("/api/radar/executions", headers=BACK_END)) == "store_unavailable"
        proxy.heal()
        await jobs.until_taken(radar())
        await jobs.callbacks()
        assert len(jobs.model.requests) == 1


async def test_a_job_that_no_worker_takes_waits(serve):
    jobs = await serve(worker=False, TURNKEEP_NO_WORKER_SECONDS=0.01)
    assert (await jobs.run(radar())).status_code == 202
    runs = jobs.running.service.engine.parts.store.runs

    async def swept_twice():
        return (await runs.update(RunRef("radar", "r1", "e1"), ["started"], {}, due_ms=0)).overdue >= 2

    await async_wait_until(swept_twice, interval=0.1)
    await jobs.until(status="QUEUED")
    await serve()
    assert (await jobs.callbacks())[0]["status"] == "COMPLETED"


def nested(levels):
    return {"in": nested(levels - 1)} if levels else {}


@pytest.mark.parametrize("reason", ["input_too_deep", "input_too_large"])
async def test_an_input_that_fails_the_guard_runs_inline(serve, reason):
    jobs = await serve("workflow")
    response = await jobs.run(radar(context=nested(70) if reason == "input_too_deep" else {"text": "x" * 900_000}))
    assert (response.status_code, response.json()["dispatch_path"]) == (200, "inline")
    assert [record.fallback_reason for record in jobs.running.emitted(FellBack)] == [reason]
    assert (await jobs.callbacks())[0]["result"] == RESULT


async def test_a_burst_waits_before_its_claims_and_only_so_long(serve, temporal_address, monkeypatch):
    monkeypatch.setattr(job_lane, "STARTS_AT_ONCE", 2)
    monkeypatch.setattr(door, "PATIENCE_SECONDS", 0.2)
    with FaultProxy(temporal_address) as temporal:
        temporal.hang()
        jobs = await serve(worker=False, TEMPORAL_ADDRESS=temporal.address)
        responses = await asyncio.gather(*(jobs.run(radar(execution_id=number)) for number in range(5)))
    assert sorted(map(refused, responses)) == ["overloaded"] * 3 + ["start_failed"] * 2


@pytest.mark.parametrize("mishap", ["the claim is given up", "Redis does not answer"])
async def test_a_start_that_could_not_be_confirmed_gets_no_202(serve, monkeypatch, mishap):
    jobs = await serve(worker=False)
    store = jobs.running.service.engine.parts.store
    confirm = store.runs.confirm_start

    async def too_late(record, *arguments, **options):
        if mishap == "Redis does not answer":
            raise StoreUnavailable
        await store.claims.void(record.ticket)
        return await confirm(record, *arguments, **options)

    monkeypatch.setattr(store.runs, "confirm_start", too_late)
    assert (await jobs.run(radar())).status_code == 503
    monkeypatch.setattr(store.runs, "confirm_start", confirm)
    assert (await jobs.until_taken(radar()))[-1] in (200, 202)
