import json

import pytest

from tests.support import INTERNAL_TOKEN, Reply, async_wait_until
from turnkeep.bootstrap.doctor import examine
from turnkeep.demo import app
from turnkeep.testing.processes import free_port
from turnkeep.testing.servers import RedisServer


@pytest.fixture
def findings(monkeypatch, cluster):
    async def read(**env):
        for name, value in (cluster.env | env).items():
            monkeypatch.setenv(name, value)
        return {finding.check: finding for finding in await examine(app)}

    return read


async def test_missing_workers_fail_until_one_starts(findings, cluster):
    found = await findings()
    assert [found[check].status for check in ("temporal", "chat workers", "jobs workers")] == ["ok", "fail", "fail"]
    cluster.worker()

    async def healthy():
        return all(finding.status != "fail" for finding in (await findings()).values())

    await async_wait_until(healthy)


@pytest.mark.parametrize(
    ("options", "check", "status"),
    [
        ("", "redis persistence", "ok"),
        ("--appendfsync everysec", "redis persistence", "warn"),
        ("--appendonly no", "redis persistence", "fail"),
        ("--rename-command CONFIG HIDDEN", "redis persistence", "warn"),
        ("--maxmemory 100mb --maxmemory-policy volatile-lru", "redis eviction", "fail"),
        ("--maxmemory 100kb", "redis memory", "fail"),
        ("--requirepass another", "redis", "fail"),
    ],
)
async def test_redis_is_judged_by_how_it_keeps_data(findings, tmp_path, options, check, status):
    with RedisServer(tmp_path, options=options.split()) as server:
        assert (await findings(REDIS_URL=server.url))[check].status == status


async def test_a_wrong_namespace_is_named(findings):
    assert "TEMPORAL_NAMESPACE" in (await findings(TEMPORAL_NAMESPACE="missing"))["temporal"].detail


@pytest.mark.parametrize(("reply", "status"), [(Reply(body={"data": []}), "ok"), (401, "fail"), (404, "warn")])
async def test_the_model_key_is_tried(findings, recorder, reply, status):
    recorder.reply = reply
    assert (await findings(ANTHROPIC_BASE_URL=recorder.url, ANTHROPIC_API_KEY="key"))["model"].status == status


def test_everything_that_is_down_is_reported_at_once_without_secrets(turnkeep):
    nowhere = f"127.0.0.1:{free_port()}"
    result = turnkeep(
        "doctor",
        "--json",
        REDIS_URL=f"redis://:hidden-password@{nowhere}",
        TEMPORAL_ADDRESS=nowhere,
        TURNKEEP_JWKS_URL=f"http://{nowhere}",
        INTERNAL_API_TOKEN=INTERNAL_TOKEN,
    )
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"]) == (1, False)
    assert {check["check"] for check in report["checks"] if check["status"] == "fail"} == {
        "redis",
        "temporal",
        "callers",
    }
    assert "hidden-password" not in result.stdout + result.stderr
