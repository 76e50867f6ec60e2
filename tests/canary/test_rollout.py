import asyncio
from dataclasses import replace

import pytest

from tests.canary.test_gates import traffic
from tests.sinks.records import scope
from turnkeep.canary.spans import parse_span
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.telemetry import Dispatched
from turnkeep.store.counts import DAY, HOUR

KEY = "workflow-dispatch:chat"
HEALTHY = traffic("workflow", 200) + traffic("inline", 200)
HARMFUL = traffic("workflow", 300, failing=0.3) + traffic("inline", 300)
START_FAILURE = Dispatched(scope("failed"), "workflow", "start_failed")
START = Dispatched(scope(), "workflow", "started")


async def test_the_default_plan_advances_on_time_and_a_minimum_sample(bench):
    await bench.start()
    plan = [("baseline", "off", 7), ("internal", "internal", 3), ("5%", "5", 3), ("25%", "25", 3), ("100%", "100", 3)]
    for stage, key, days in [*plan, ("bake", "100", 14)]:
        await bench.see(HEALTHY)
        rollout = await bench.review(after=days * DAY - 60)
        assert (rollout["stage"], rollout["key"], rollout["waiting_for"]) == (stage, key, ["1m more in this stage"])
        rollout = await bench.review(after=60)
    assert (rollout["state"], rollout["key"], bench.alerts) == ("done", "100", [])


async def test_time_alone_advances_nothing(bench):
    await bench.start(stages=["5", "25"], baseline="0")
    await bench.see(traffic("workflow", 150))
    assert (await bench.review(after=30 * DAY))["waiting_for"] == ["50 more workflow runs"]


async def test_a_few_internal_users_who_all_fail_hold_the_stage(bench):
    await bench.start(baseline="0")
    await bench.see(traffic("workflow", 50, failing=1, users=3) + traffic("inline", 500))
    assert (await bench.review(after=4 * DAY))["waiting_for"] == ["completion to recover: it looks 100.0 points worse"]


async def test_harm_writes_off_records_why_and_alerts_once(bench):
    await bench.start(stages=["25"], baseline="0")
    await bench.see(HARMFUL)
    await asyncio.gather(bench.guard.review_now("chat"), bench.other_guard.review_now("chat"))
    rollout = await bench.review()
    assert (rollout["state"], rollout["key"]) == ("rolled_back", "off")
    [entry] = await bench.overrides.history(["chat"], 1)
    assert (entry.actor, entry.action, entry.before, entry.after) == ("canary", "rollback", "25", "off")
    [alert] = bench.alerts
    assert "completion differs by -" in entry.reason
    assert entry.reason in alert.text


async def test_at_100_percent_the_stored_baseline_is_the_control_even_on_a_retry(bench):
    await bench.start(stages=["100"])
    await bench.see(traffic("inline", 300))
    assert (await bench.review(after=7 * DAY))["key"] == "100"
    for _ in range(2):
        await bench.see(traffic("workflow", 300, failing=0.3))
        assert (await bench.review())["state"] == "rolled_back"
        await bench.start(stages=["100"], baseline="0")
        assert (await bench.review())["state"] == "running"


async def test_an_operators_write_wins_and_pauses_until_resumed(bench, redis):
    await bench.start(stages=["25", "100"], baseline="0")
    await bench.see(HARMFUL)
    redis.set(KEY, "60")
    rollout = await bench.review(after=DAY)
    assert (rollout["state"], rollout["key"], rollout["guarded"], bench.alerts) == ("paused", "60", False, [])
    with pytest.raises(Refusal, match="Resume"):
        await bench.rollouts.control("chat", "promote", actor="ann", reason="")

    bench.now += 10 * DAY
    await bench.start()
    assert redis.get(KEY) == b"25"
    assert (await bench.rollouts.status("chat"))["rollout"]["waiting_for"][0] == "2d more in this stage"


async def test_a_kill_is_never_overwritten_by_a_promotion(bench, redis):
    await bench.start(stages=["25", "100"], baseline="0")
    await bench.see(HEALTHY)
    redis.set(KEY, "off")
    rollout = await bench.review(after=4 * DAY)
    assert (rollout["state"], rollout["stage"], rollout["key"]) == ("paused", "25%", "off")


async def test_a_paused_rollout_holds_its_stage_but_is_still_guarded(bench):
    await bench.start(stages=["25", "100"], baseline="0")
    await bench.see(HEALTHY)
    await bench.rollouts.control("chat", "pause", actor="ann", reason="")
    assert (await bench.review(after=4 * DAY))["key"] == "25"
    await bench.see(HARMFUL)
    assert (await bench.review())["key"] == "off"


async def test_the_breaker_trips_on_a_probe_that_keeps_failing(bench, redis):
    await bench.start(stages=["25"], baseline="0")
    for bench.temporal_up, seconds in [(False, 1), (False, 8), (True, 1), (False, 1), (False, 9), (False, 1)]:
        assert redis.get(KEY) == b"25"
        bench.now += seconds
        await bench.guard.check_breaker()
    assert redis.get(KEY) == b"off"
    assert "Temporal has failed its probe for 10 s" in bench.alerts[0].text


async def test_the_breaker_trips_on_start_failures_and_forgets_them_on_a_restart(bench, redis):
    await bench.start(stages=["25"], baseline="0")
    bench.now += 15
    for records, key in [
        ([START_FAILURE] * 4, b"25"),
        ([START] * 90 + [START_FAILURE], b"25"),
        ([START_FAILURE] * 6, b"off"),
    ]:
        await bench.see(records)
        await bench.guard.check_breaker()
        assert redis.get(KEY) == key
    await bench.start(stages=["25"], baseline="0")
    await bench.guard.check_breaker()
    assert redis.get(KEY) == b"25"


async def test_without_a_rollout_nothing_touches_the_key(bench, redis):
    redis.set(KEY, "25")
    bench.temporal_up = False
    await bench.see(HARMFUL + [START_FAILURE] * 50)
    for _ in range(3):
        bench.now += 10
        await bench.guard.check_breaker()
        await bench.guard.review()
    assert redis.get(KEY) == b"25"
    assert (await bench.rollouts.status("chat"))["gates"][0]["verdict"] == "harm"


async def test_a_job_stage_waits_for_a_daily_burst(bench):
    jobs = [replace(record, scope=replace(record.scope, surface="radar")) for record in [START, *HEALTHY]]
    for _ in range(4):
        await bench.see(jobs[:1] * 1000)
        bench.now += DAY
    await bench.start("radar", stages=["25", "100"], baseline="0", hold="1d")
    bench.now += HOUR
    await bench.see(jobs)
    assert (await bench.review(after=DAY, surface="radar"))["waiting_for"] == ["a daily burst of jobs"]
    await bench.see(jobs[:1] * 800)
    assert (await bench.review(surface="radar"))["key"] == "100"


@pytest.mark.parametrize(
    ("typed", "seconds"), [("0", 0), ("90s", 90), ("1h30m", 5400), (" 3 Days", 3 * DAY), ("1.5 hr", 5400)]
)
def test_lengths_of_time_count_as_people_type_them(typed, seconds):
    assert parse_span(typed) == seconds


@pytest.mark.parametrize("typed", ["", "3", "-1d", "3 months", "5ms", "1d!", "91d"])
def test_an_unclear_length_of_time_is_refused(typed):
    with pytest.raises(Refusal):
        parse_span(typed)
