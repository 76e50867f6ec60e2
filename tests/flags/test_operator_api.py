import pytest
from redis import Redis
from redis.exceptions import OutOfMemoryError

from tests.support.waiting import async_wait_until
from turnkeep.contracts.telemetry import Fault, Scope
from turnkeep.testing.servers import RedisServer

KEY = "workflow-dispatch:chat"


async def test_every_route_needs_the_operator_token(open_plane):
    plane = await open_plane()
    paths = (await plane.get("http://gateway/openapi.json"))["paths"]
    assert "/metrics" in paths
    for path, methods in paths.items():
        for method in methods:
            url = "http://gateway" + path.format(surface="chat", action="abort")
            assert (await plane.api.request(method, url, headers={"Authorization": "Bearer no"})).status_code == 401


async def test_changes_are_audited_once_however_they_are_made(open_plane, redis):
    plane, _ = await open_plane(), await open_plane()
    await plane.api.put("/surfaces/chat/override", json={"value": " 25% ", "actor": "ann", "reason": "<b>try</b>"})
    assert redis.get(KEY) == b"25"
    redis.set(KEY, "50")
    await plane.api.post("/surfaces/chat/kill")
    assert redis.get(KEY) == b"off"
    await plane.api.delete("/surfaces/chat/override")
    assert redis.get(KEY) is None

    entries = (await plane.get("/audit"))["entries"][::-1]
    assert [(entry["actor"], entry["action"], entry["before"], entry["after"]) for entry in entries] == [
        ("ann (API)", "set", None, "25"),
        ("redis-cli", "set", "25", "50"),
        ("operator (API)", "kill", "50", "off"),
        ("operator (API)", "clear", "off", None),
    ]
    assert entries[0]["reason"] == "<b>try</b>"


async def test_status_shows_what_each_live_gateway_sees(open_plane, redis):
    plane, other = await open_plane(), await open_plane(WORKFLOW_DISPATCH_CHAT="off")
    await open_plane(role="worker")

    async def sees(*paths):
        chat = (await plane.get("/surfaces"))["surfaces"][0]
        return sorted(gateway["path"] for gateway in chat["gateways"]) == list(paths) and chat

    assert not (await async_wait_until(lambda: sees("inline", "workflow")))["agreed"]
    redis.set(KEY, "25")
    chat = await async_wait_until(lambda: sees("split", "split"))
    assert (chat["agreed"], chat["source"], chat["rule"]) == (True, "redis-override", "25")
    await other.close()
    await async_wait_until(lambda: sees("split"))

    explained = await plane.get("/surfaces/chat/explain", user_id="ann")
    assert (explained["path"], explained["source"]) == await plane.decide("ann")


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("PUT", "/surfaces/chat/override", {"value": "of"}, 400),
        ("POST", "/surfaces/caht/kill", None, 404),
        ("GET", "/surfaces/chat/series?window=soon", None, 400),
        ("GET", "/surfaces/chat/report?window=999d", None, 400),
        ("POST", "/surfaces/chat/rollout/start", {"stages": [25, 5]}, 400),
        ("POST", "/surfaces/chat/rollout/start", {"margins": {"speed": 5}}, 400),
        ("POST", "/surfaces/chat/rollout/promote", None, 409),
    ],
)
async def test_bad_requests_are_refused_and_change_nothing(open_plane, redis, method, path, body, status):
    plane = await open_plane()
    assert (await plane.api.request(method, path, json=body)).status_code == status
    assert redis.keys("workflow-dispatch:*") == []


async def test_a_rollout_can_be_steered(open_plane, redis):
    plane = await open_plane()
    steps = []
    for action in ("start", "promote", "promote", "pause", "resume", "abort"):
        rollout = (await plane.api.post(f"/surfaces/chat/rollout/{action}")).json()["rollout"]
        steps.append(f"{rollout['state']} {rollout['stage']} {redis.get(KEY).decode()}")
    assert steps == [
        *("running baseline off", "running internal internal", "running 5% 5"),
        *("paused 5% 5", "running 5% 5", "aborted 5% off"),
    ]


async def test_kill_and_alerts_work_on_a_full_redis(open_plane, recorder, tmp_path):
    with RedisServer(tmp_path) as server, Redis.from_url(server.url) as redis:
        redis.config_set("maxmemory", 1)
        with pytest.raises(OutOfMemoryError):
            redis.set(KEY, "off")
        plane = await open_plane(REDIS_URL=server.url, SLACK_WEBHOOK_URL=recorder.url)
        assert (await plane.api.post("/surfaces/chat/kill")).status_code == 200
        assert redis.get(KEY) == b"off"
        plane.emit(Fault(Scope("chat"), "redis_nearly_full"))
        [message] = await async_wait_until(lambda: recorder.requests)
        assert "nearly full" in message.json()["text"]
        await plane.close()
