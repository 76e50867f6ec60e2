import pytest

from tests.canary.conftest import Bench
from tests.canary.test_gates import traffic
from tests.sinks.records import completed, scope
from tests.support.proxy import FaultProxy
from turnkeep.contracts import telemetry
from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.store.connection import open_redis
from turnkeep.store.keys import Keys

START = telemetry.Dispatched(scope(), "workflow", "started")
START_FAILURE = telemetry.Dispatched(scope("failed"), "workflow", "start_failed")


async def test_the_report_has_each_paths_figures(bench):
    await bench.see(
        [
            *(completed(duration_ms=100 * n, result_shape=(("sendAlert", n <= 25),)) for n in range(1, 101)),
            completed(scope("inline"), stop_reason="max_tokens", retries=1, first_token_ms=400, bytes_written=10**15),
            completed(scope("inline"), "failed"),
            START_FAILURE,
            telemetry.Fault(scope(), "run_overdue"),
            telemetry.Started(scope(), 30),
            *[telemetry.StreamDropped(scope())] * 2,
            telemetry.StreamResumed(scope()),
            *[telemetry.CallbackDelivered(scope(), 1)] * 3,
            telemetry.CallbackFailed(scope(), 404, True, True, "Refused"),
        ]
    )
    workflow, inline = (await bench.assessor.report("chat", "24h"))["paths"].values()
    expected = {"runs": 102, "completion_rate": 100 / 102, "start_failures": 1, "never_finished": 1}
    expected |= {"cache_read_rate": 0.8, "tokens_per_run": 1100, "disconnects": 2, "disconnects_recovered": 1}
    expected |= {"callback_success_rate": 0.75, "result_shape": {"sendAlert": 0.25}}
    assert {name: workflow[name] for name in expected} == expected
    times = [workflow["duration_p50_ms"], workflow["duration_p95_ms"], workflow["queue_p50_ms"]]
    assert [*times, inline["first_token_p95_ms"]] == pytest.approx([5000, 9500, 30, 400], rel=0.05)
    assert workflow["cost_per_run"]["total"] == pytest.approx((200 * 3 + 100 * 15 + 800 * 0.3) / 1e6)
    assert inline["completion_rate"] == inline["truncation_rate"] == inline["retry_rate"] == 0.5


async def test_an_overdue_run_is_one_failure_however_often_it_is_reported(bench):
    stuck, slow = scope(run_id="stuck"), scope(run_id="slow")
    for _ in range(3):
        await bench.see([telemetry.Fault(stuck, "run_overdue"), telemetry.Fault(slow, "run_overdue")])
    await bench.see([completed(slow, duration_ms=4_000_000), completed(), completed(), completed(scope("inline"))])
    workflow = (await bench.assessor.report("chat", "1h"))["paths"]["workflow"]
    assert (workflow["runs"], workflow["never_finished"], workflow["completion_rate"]) == (4, 2, 0.5)
    assert (await bench.assessor.recent_gates("chat"))[0]["difference"] == -50


async def test_the_series_has_a_point_for_every_bucket(bench):
    for runs in (3, 0, 5):
        bench.now += 60
        await bench.see(traffic("inline", runs))
    series = await bench.assessor.series("chat", "1h")
    assert (series["bucket_seconds"], len(series["points"])) == (60, 61)
    assert [point["inline"]["runs"] for point in series["points"][-4:]] == [0, 3, 0, 5]


async def test_a_lost_reply_neither_drops_nor_doubles_counts(bench, redis_url, deployment):
    await bench.see([completed()])
    with FaultProxy(redis_url) as proxy:
        async with open_redis(proxy.url) as redis:
            unlucky = Bench(redis, Keys(deployment))
            proxy.drop_reply_to(b"EVALSHA")
            with pytest.raises(StoreUnavailable):
                await unlucky.see([completed()] * 10)
            await unlucky.see([completed()] * 100)
    assert (await bench.assessor.report("chat", "1h"))["paths"]["workflow"]["runs"] == 111


@pytest.mark.parametrize(
    ("records", "kinds"),
    [
        ([START] * 200 + [telemetry.FellBack(scope("inline"), "too_large")] * 2, []),
        ([START] * 200 + [telemetry.FellBack(scope("inline"), "too_large")] * 3, ["fallback_rate"]),
        ([START_FAILURE] * 4, []),
        ([START_FAILURE] * 5, ["start_failed"]),
        (traffic("workflow", 200) + traffic("workflow", 3, failing=1) + traffic("inline", 200), []),
        (traffic("workflow", 200) + traffic("workflow", 5, failing=1) + traffic("inline", 200), ["failed_rate"]),
    ],
)
async def test_rates_alert_past_their_thresholds(bench, records, kinds):
    await bench.see(records)
    await bench.rates.check()
    assert [alert.kind for alert in bench.alerts] == kinds
