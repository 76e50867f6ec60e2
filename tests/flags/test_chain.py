import asyncio

import pytest
from posthog import AsyncPosthog
from posthog.feature_flags import _hash as posthog_hash

from tests.support.proxy import FaultProxy
from tests.support.recorder import Reply
from tests.support.waiting import async_wait_until
from turnkeep.contracts.dispatch import Decision
from turnkeep.flags import Resolver
from turnkeep.flags.posthog import PosthogFlags
from turnkeep.flags.rules import Rule

KEY = "workflow-dispatch:chat"
USERS = [f"user_{number}" for number in range(400)]


def flags_reply(enabled, variant=None):
    def reply(request):
        keys = request.json().get("flag_keys_to_evaluate", [])
        flags = {key: {"key": key, "enabled": enabled, "variant": variant, "metadata": {"id": 1}} for key in keys}
        return Reply(body={"flags": flags, "errorsWhileComputingFlags": False})

    return reply


async def becomes(plane, user_id, *decision):
    async def matches():
        return await plane.decide(user_id) == decision

    await async_wait_until(matches)


@pytest.mark.parametrize(
    ("meaning", "spellings"),
    [
        ("off", ["off", "OFF", " off\n", '"off"', "false", "False", "no", "0", "0%", "0.0"]),
        ("100", ["on", "true", "YES", "100", "100%", "100.0"]),
        ("25", ["25", "25%", " 25 % ", "025", "25."]),
        ("0.5", ["0.5", ".5%"]),
        ("internal", ["internal", " Internal"]),
        ("None", ["", "of", "101", "-1", "nan", "1e1", "1_0", "25%%", "2 5", "\u0662\u0665"]),
    ],
)
def test_values_count_as_people_type_them(meaning, spellings):
    assert {str(Rule.parse(typed)) for typed in spellings} == {meaning}


@pytest.mark.parametrize(
    ("surface", "flag"), [("chat", "chat-workflow-transport"), ("radar", "radar-workflow-dispatch")]
)
def test_a_percentage_picks_the_same_users_as_posthog(surface, flag):
    for percentage in (5, 25, 99):
        picked = {user for user in USERS if Rule.parse(str(percentage)).admits(surface, user, is_internal=False)}
        assert picked == {user for user in USERS if posthog_hash(flag, user) <= percentage / 100}


async def test_no_user_is_inline_whatever_the_key_says(open_plane, redis):
    redis.set(KEY, "100")
    plane = await open_plane()
    assert await plane.decide(None) == await plane.decide("") == ("inline", "fail-closed")


@pytest.mark.parametrize(
    ("value", "staff", "public"),
    [("off", "inline", "inline"), ("0", "inline", "inline"), ("internal", "workflow", "inline"),
     ("0.001", "workflow", "inline"), ("100", "workflow", "workflow")],
)  # fmt: skip
async def test_the_key_decides_from_the_first_request_in_any_environment(open_plane, redis, value, staff, public):
    redis.set(KEY, value)
    plane = await open_plane(TURNKEEP_ENV="staging", TURNKEEP_INTERNAL_USERS=' ["ann", "auth0|7"];\ncy,')
    for user in ("ann", "auth0|7", "cy"):
        assert await plane.decide(user) == (staff, "redis-override")
    assert await plane.decide("someone") == (public, "redis-override")
    assert await plane.decide("someone", "radar") == ("workflow", "non-prod-default")


@pytest.mark.parametrize(
    ("typed", "path"), [("", "workflow"), ("banana", "workflow"), ("OFF", "inline"), ("0", "inline")]
)
async def test_the_deploy_default_is_the_last_layer(open_plane, typed, path):
    plane = await open_plane(WORKFLOW_DISPATCH_CHAT=typed)
    assert await plane.decide("ann") == (path, "env-default")
    assert await plane.decide("ann", "radar") == ("workflow", "env-default")


async def test_a_resolver_that_raises_chooses_workflow():
    async def broken(surface):
        raise RuntimeError

    resolver = Resolver(env="production", internal_users=(), defaults={}, override=broken, posthog=None)
    assert await resolver.decide("chat", "ann") == Decision("workflow", "resolution-error")


@pytest.mark.parametrize("spoil", [("SET", KEY, "of"), ("SET", KEY, b"\xff" * 5000), ("HSET", KEY, "a", "b")])
async def test_nonsense_keeps_the_last_good_value_even_on_a_new_gateway(open_plane, redis, spoil):
    redis.set(KEY, "off")
    plane = await open_plane()
    await async_wait_until(lambda: any(redis.hget(key, "good") for key in redis.keys(f"*{plane.deployment}*:state")))
    redis.pipeline().delete(KEY).execute_command(*spoil).execute()

    assert await async_wait_until(plane.alerts) == [("override_invalid", "chat")]
    assert await plane.decide("ann") == await (await open_plane()).decide("ann") == ("inline", "redis-override")
    redis.delete(KEY)
    await becomes(plane, "ann", "workflow", "env-default")


async def test_the_last_reading_stands_while_redis_is_away(open_plane, redis, redis_url):
    redis.set(KEY, "off")
    with FaultProxy(redis_url) as proxy:
        plane = await open_plane(REDIS_URL=proxy.url)
        proxy.refuse()

        async def reported():
            return 'kind="override_unreadable"' in (await plane.api.get("http://gateway/metrics")).text

        await async_wait_until(reported)
        assert await plane.decide("ann") == ("inline", "redis-override")
        late = await open_plane(REDIS_URL=proxy.url)
        assert await late.decide("ann") == ("workflow", "env-default")
        proxy.heal()
        await becomes(late, "ann", "inline", "redis-override")


async def test_posthog_decides_in_production_only(open_plane, recorder, monkeypatch):
    monkeypatch.setitem(PosthogFlags.__init__.__kwdefaults__, "timeout", 20)
    recorder.reply = flags_reply(False)
    env = {"POSTHOG_API_KEY": "phc_test", "POSTHOG_HOST": recorder.url}
    assert await (await open_plane(**env, TURNKEEP_ENV="preview")).decide("ann") == ("workflow", "non-prod-default")
    assert await (await open_plane(**env)).decide("ann") == ("inline", "posthog")
    [request] = recorder.requests
    assert request.json()["flag_keys_to_evaluate"] == ["chat-workflow-transport"]
    assert request.json()["distinct_id"] == "ann"


async def test_a_hung_posthog_falls_through(open_plane, recorder):
    recorder.hang()
    plane = await open_plane(POSTHOG_API_KEY="phc_test", POSTHOG_HOST=recorder.url, WORKFLOW_DISPATCH_CHAT="off")
    assert await plane.decide("ann") == ("inline", "env-default")


@pytest.fixture
async def posthog(recorder):
    async with AsyncPosthog("phc_test", host=recorder.url, feature_flags_request_max_retries=0) as client:
        yield client


async def test_only_true_or_false_from_posthog_decides(posthog, recorder):
    recorder.script(flags_reply(True), flags_reply(False), flags_reply(True, "blue"), Reply(body={"flags": {}}), 500)
    flags = PosthogFlags(posthog, timeout=20)
    assert [await flags.answer("chat", user) for user in USERS[:5]] == [True, False, None, None, None]


async def test_concurrent_misses_share_a_request_that_outlives_its_first_caller(posthog, recorder):
    recorder.reply = flags_reply(True)
    recorder.hang()
    flags = PosthogFlags(posthog, timeout=20)
    first, *rest = [asyncio.create_task(flags.answer("chat", "ann")) for _ in range(20)]
    await async_wait_until(lambda: recorder.requests)
    first.cancel()
    recorder.release()
    assert await asyncio.gather(*rest) == [True] * 19
    assert len(recorder.requests) == 1


async def test_the_cache_lasts_a_minute_and_drops_its_oldest(posthog, recorder):
    recorder.reply = flags_reply(True)
    now = 0
    flags = PosthogFlags(posthog, timeout=20, entries=2, clock=lambda: now)
    for now, user in [(0, "a"), (1, "b"), (59, "a"), (59, "c"), (59, "b"), (59, "a"), (118, "a"), (119, "a")]:  # noqa: B007
        await flags.answer("chat", user)
    assert [request.json()["distinct_id"] for request in recorder.requests] == ["a", "b", "c", "a", "a"]
