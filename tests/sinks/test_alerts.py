import asyncio
from types import SimpleNamespace

import httpx2
import pytest

from tests.sinks.records import completed, scope
from tests.support.proxy import FaultProxy
from tests.support.waiting import async_wait_until
from turnkeep.contracts.telemetry import CallbackFailed, Fault
from turnkeep.sinks.alerts import Alerter, alert_for
from turnkeep.sinks.slack import SlackSender
from turnkeep.store.alerts import KEPT_ALERTS, Alert, AlertStore
from turnkeep.store.connection import open_redis
from turnkeep.store.keys import Keys

JOB = scope(surface="radar", job_id="j1")


@pytest.fixture
async def fleet(redis_url, deployment, recorder):
    """Three processes. `at(seconds, *records)` has each of them see the records, and returns what Slack got."""
    now = 0

    def clock():
        return 1_800_000_000.5 + now

    async with open_redis(redis_url) as redis, httpx2.AsyncClient(trust_env=False) as http:
        store = AlertStore(redis, Keys(deployment))
        alerters = [Alerter(store, env="production", send=True, clock=clock) for _ in range(3)]
        senders = [SlackSender(store, http, url=recorder.url, origin="production", clock=clock) for _ in range(3)]

        async def at(seconds, *records):
            nonlocal now
            now, before = seconds, len(recorder.requests)
            for alerter in alerters:
                for record in records:
                    alerter(record)
            await asyncio.gather(*(alerter.flush() for alerter in alerters))
            await asyncio.gather(*(sender.send_due() for sender in senders))
            return [request.json()["text"] for request in recorder.requests[before:]]

        yield SimpleNamespace(at=at, store=store)


@pytest.mark.parametrize(
    ("record", "env", "kind"),
    [
        (Fault(JOB, "claim_cleanup_failed"), "staging", "claim_cleanup_failed"),
        (Fault(JOB, "start_failed"), "production", "start_failed"),
        (Fault(JOB, "start_failed"), "staging", None),
        (Fault(JOB, "run_overdue"), "production", "run_overdue"),
        (Fault(JOB, "result_undelivered"), "production", "result_undelivered"),
        (CallbackFailed(JOB, 404, True, True, "Refused"), "production", "callback_refused"),
        (CallbackFailed(JOB, 503, True, False, "Down"), "production", "callback_exhausted"),
        (CallbackFailed(JOB, 503, False, False, "Down"), "production", None),
        (completed(JOB, "failed"), "production", "job_failed"),
        (completed(JOB), "production", None),
        (completed(status="failed"), "production", None),
    ],
)
def test_which_records_alert(record, env, kind):
    assert getattr(alert_for(record, env), "kind", None) == kind


async def test_the_fleet_sends_one_message_an_episode(fleet):
    fault = Fault(scope(), "start_failed")
    assert [len(await fleet.at(seconds, fault)) for seconds in (0, 600, 1200, 1800, 2800)] == [1, 0, 0, 0, 1]
    assert [episode.count for episode in await fleet.store.recent()] == [3, 12]


async def test_failed_jobs_are_grouped_and_none_goes_unreported(fleet):
    failure = completed(JOB, "failed", error_class="Overloaded")
    assert await fleet.at(0, failure) == await fleet.at(2, failure) == []
    [first] = await fleet.at(6)
    assert "job j1, error Overloaded" in first
    assert "6 times" in first
    assert await fleet.at(100, failure) == []
    [rest] = await fleet.at(901)
    assert "3 more since the last message, 9 in all" in rest
    assert await fleet.at(5000) == []


async def test_an_alert_that_slack_refused_is_sent_again(fleet, recorder):
    recorder.script(500)
    assert len(await fleet.at(0, Fault(JOB, "run_overdue"))) == 1
    assert [len(await fleet.at(seconds)) for seconds in (1, 30, 60)] == [0, 1, 0]


async def test_ids_cannot_become_mentions(fleet):
    [text] = await fleet.at(0, Fault(scope(job_id="<!channel> & <https://x|y>"), "run_overdue"))
    assert "&lt;!channel&gt; &amp; &lt;https://x|y&gt;" in text


async def test_old_alerts_are_dropped(fleet):
    for second in range(KEPT_ALERTS + 5):
        await fleet.store.record(Alert("rollback", "chat", "", quiet_seconds=0), count=1, now=second, send=False)
    assert [episode.first_at for episode in await fleet.store.recent()] == list(range(KEPT_ALERTS + 4, 4, -1))


async def test_an_alert_raised_while_redis_is_down_goes_out_afterwards(open_plane, redis_url, recorder):
    with FaultProxy(redis_url) as proxy:
        proxy.refuse()
        plane = await open_plane(REDIS_URL=proxy.url, SLACK_WEBHOOK_URL=recorder.url)
        plane.emit(Fault(scope(), "claim_cleanup_failed"))
        await plane.decide("ann")
        proxy.heal()
        [message] = await async_wait_until(lambda: recorder.requests)
        assert "claim_cleanup_failed on chat" in message.json()["text"]
        await plane.close()
