from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from temporalio.client import ScheduleOverlapPolicy

from tests.jobs.conftest import BACK_END
from tests.jobs.sending import ANSWER, RESULT, radar
from tests.support import async_wait_until
from turnkeep.contracts.telemetry import Dispatched
from turnkeep.testing import HttpError

EVERY_SECOND = "* * * * * * *"


async def create(jobs, **fields):
    return await jobs.http.post("/api/radar/schedules", json=radar(execution_id=None, **fields), headers=BACK_END)


async def test_each_firing_is_one_execution_that_goes_through_dispatch(serve, path):
    jobs = await serve(path)
    assert (await create(jobs, cron=EVERY_SECOND, schedule_id="often")).status_code == 201
    try:
        callbacks = await jobs.callbacks(2)
    finally:
        await jobs.operate("DELETE", "/schedules/often")
    fired = [datetime.fromisoformat(each["execution_id"].removeprefix("often@")) for each in callbacks]
    assert len(set(fired)) == len(fired)
    for each in callbacks:
        assert (each["schedule_id"], each["dispatch_path"], each["result"]) == ("often", path, RESULT)
    assert {record.chosen_path for record in jobs.running.emitted(Dispatched)} == {path}


async def test_a_firing_is_delivered_again_after_a_failed_inline_attempt(serve):
    replies = iter([HttpError(529)])
    jobs = await serve("inline", lambda request: next(replies, ANSWER))
    await create(jobs, cron=EVERY_SECOND)
    await async_wait_until(lambda: jobs.model.requests)
    await jobs.operate("DELETE", "/schedules/r1")
    [callback] = await jobs.callbacks()
    shown = (await jobs.operate("GET", "/status", id="r1", execution_id=callback["execution_id"])).json()
    assert (shown["status"], shown["failed_attempts"]) == ("COMPLETED", 1)


async def test_an_outage_builds_no_backlog(serve, deployment):
    jobs = await serve(worker=False)
    await create(jobs, cron=EVERY_SECOND)
    async with jobs.running.service.engine.parts.temporal.reach(90) as client:

        async def ours():
            return [each.id async for each in await client.list_schedules() if each.id.startswith(deployment)]

        handle = client.get_schedule_handle((await async_wait_until(ours, interval=0.2))[0])

        async def missed_two():
            described = await handle.describe()
            return described.info.num_actions_skipped_overlap >= 2 and described

        described = await async_wait_until(missed_two, interval=0.2)
        await handle.delete()
    assert described.info.num_actions == 1
    policy = described.schedule.policy
    assert (policy.catchup_window, policy.overlap) == (timedelta(minutes=1), ScheduleOverlapPolicy.SKIP)


async def test_a_schedule_keeps_its_time_zone_and_can_be_paused_and_deleted(serve):
    jobs = await serve(worker=False)
    made = (await create(jobs, radar_id="a/b", cron=" 30 9  * * MON-FRI", timezone="asia/tokyo")).json()
    local = datetime.fromisoformat(made["next_at"]).astimezone(ZoneInfo("Asia/Tokyo"))
    assert (local.hour, local.minute, local.weekday() < 5) == (9, 30, True)
    assert (await create(jobs, radar_id="a/b", cron="@daily")).status_code == 409

    async def listed():
        return (await jobs.operate("GET", "/schedules")).json()["schedules"]

    [only] = await async_wait_until(listed, interval=0.2)
    assert (only["schedule_id"], only["cron"], only["time_zone"]) == ("a/b", "30 9 * * MON-FRI", "Asia/Tokyo")
    assert (await jobs.operate("POST", "/schedules/a%2Fb/pause")).json() == made | {"paused": True, "next_at": None}
    assert (await jobs.operate("POST", "/schedules/a%2Fb/resume")).json()["paused"] is False
    assert [(await jobs.operate("DELETE", "/schedules/a%2Fb")).status_code for _ in range(2)] == [204, 404]


async def test_a_bad_schedule_is_refused_with_its_cause(serve):
    jobs = await serve(worker=False)
    for fields, cause in [
        ({}, "cron"),
        ({"cron": "every day"}, "refused the schedule"),
        ({"cron": "0 25 * * *"}, "Hour"),
        ({"cron": "@daily", "time_zone": "Mars/Olympus"}, "time_zone"),
        ({"cron": "@daily", "user_id": None}, "user_id"),
        ({"cron": "@daily", "prompt": None}, "prompt"),
        ({"cron": "@daily", "prompt": "x" * 900_000}, "800 KB"),
    ]:
        response = await create(jobs, **fields)
        assert (response.status_code, cause in response.text) == (400, True), response.text
