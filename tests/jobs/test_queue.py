"""The cap on analyses, and waiting for it."""

import asyncio

from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from tests.jobs.sending import ANSWER, radar
from tests.support import as_user, async_wait_until
from turnkeep import Agent, App
from turnkeep.contracts.runs import RunRef
from turnkeep.contracts.telemetry import StepFailed
from turnkeep.dispatch import job_lane
from turnkeep.dispatch.temporal import workflow_id
from turnkeep.testing import Break, Hold
from turnkeep.workflows import JobWorkflow


async def workflow_of(jobs, execution_id="e1"):
    parts = jobs.running.service.engine.parts
    record = await parts.store.runs.get(RunRef("radar", "r1", execution_id))
    async with parts.temporal.reach(30) as client:
        return client.get_workflow_handle(workflow_id(parts.temporal.deployment, record.ticket))


async def test_the_cap_holds_across_workers_and_paths_and_leaves_chat_alone(serve, path):
    hold = Hold()
    app = App(chat=Agent("Chat."), radar=Agent("Radar."))

    def script(request):
        return [hold, ANSWER] if request.system == "Radar." else "Hello."

    # With room for only four activities, a waiting job that held one would block the rest.
    settings = {"app": app, "TURNKEEP_RADAR_CONCURRENCY": 2, "TURNKEEP_MAX_RUNS": 4}
    jobs, other = await serve("workflow", script, **settings), await serve(path, script, **settings)
    sending = asyncio.gather(*((other if n < 2 else jobs).run(radar(execution_id=n)) for n in range(12)))
    await jobs.until("/executions", running=2, queued=10)
    await async_wait_until(lambda: len(jobs.model.requests + other.model.requests) >= 2)
    assert len(jobs.model.requests + other.model.requests) == 2

    turn = {"messages": [{"role": "user", "content": "Hi"}]}
    assert '"completed"' in (await jobs.http.post("/api/claude", json=turn, headers=as_user("ada"))).text
    hold.release()
    assert all(response.is_success for response in await sending)
    assert [each["status"] for each in await jobs.callbacks(12)] == ["COMPLETED"] * 12
    assert not jobs.running.emitted(StepFailed) + other.running.emitted(StepFailed)
    await jobs.until("/executions", running=0, queued=0)


async def test_one_users_many_jobs_do_not_starve_anothers_one(serve):
    jobs = await serve(TURNKEEP_RADAR_CONCURRENCY=1)
    await jobs.operate("POST", "/pause")
    await asyncio.gather(*(jobs.run(radar(execution_id=number, prompt="many")) for number in range(8)))
    await jobs.until("/executions", queued=8)
    await jobs.run(radar(user_id="bo", prompt="one"))
    await jobs.until("/executions", queued=9, paused=True)
    assert not jobs.model.requests

    await jobs.operate("POST", "/resume")
    await jobs.callbacks(9)
    assert [request.user_text for request in jobs.model.requests].index("one") == 1


async def test_a_pause_keeps_an_outage_from_using_up_a_running_jobs_attempts(serve):
    hold = Hold()
    jobs = await serve("workflow", [[hold, Break("overloaded")], ANSWER])
    await jobs.run(radar())
    await async_wait_until(hold.reached.is_set)
    await jobs.operate("POST", "/pause")
    hold.release()
    await jobs.until("/executions", running=0, queued=1)
    assert len(jobs.model.requests) == 1
    await jobs.operate("POST", "/resume")
    assert (await jobs.callbacks())[0]["status"] == "COMPLETED"

    handle = await workflow_of(jobs)
    await handle.result()
    sandboxed = Replayer(workflows=[JobWorkflow], data_converter=pydantic_data_converter)
    assert (await sandboxed.replay_workflow(await handle.fetch_history())).replay_failure is None


async def test_inline_waits_for_a_slot_only_so_long_and_that_is_no_attempt(serve):
    jobs = await serve("inline", TURNKEEP_RADAR_INLINE_WAIT_SECONDS=0.1, TURNKEEP_RADAR_JITTER_SECONDS=86_400)
    await jobs.operate("POST", "/pause")
    for _ in range(4):
        assert (await jobs.run(radar())).json()["error"]["code"] == "no_slot"
    assert (await jobs.operate("POST", "/resume")).json()["queued"] == 0
    assert (await jobs.run(radar())).json()["status"] == "COMPLETED"


async def test_jitter_is_a_durable_sleep_and_a_plain_job_costs_one_activity(serve, monkeypatch):
    jobs = await serve(TURNKEEP_RADAR_JITTER_SECONDS=500)
    monkeypatch.setattr(job_lane.random, "uniform", lambda least, most: most / 1000)
    await jobs.run(radar())
    handle = await workflow_of(jobs)
    await handle.result()
    runs = jobs.running.service.engine.parts.store.runs
    assert [record.waited_ms async for record in runs.recent("radar")] == [500]
    events = (await handle.fetch_history()).events
    timers = [each.timer_started_event_attributes for each in events if each.HasField("timer_started_event_attributes")]
    assert [timer.start_to_fire_timeout.ToMilliseconds() for timer in timers] == [500]
    assert sum(each.HasField("activity_task_scheduled_event_attributes") for each in events) == 1


async def test_a_terminated_workflow_delivers_failed_and_gives_its_slot_back(serve):
    jobs = await serve(TURNKEEP_RADAR_CONCURRENCY=1)
    await jobs.operate("POST", "/pause")
    for count, name in enumerate(["e1", "e2"], 1):
        await jobs.run(radar(execution_id=name))
        await jobs.until("/executions", queued=count)
    await (await workflow_of(jobs)).terminate()
    await jobs.operate("POST", "/resume")
    outcomes = {each["execution_id"]: each["error_class"] for each in await jobs.callbacks(2)}
    assert outcomes == {"e1": "workflow_lost", "e2": None}
