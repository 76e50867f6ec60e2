import asyncio
import json
import subprocess
import sys

import pytest

from tests.support.waiting import async_wait_until
from turnkeep.bootstrap.settings.core import CoreSettings
from turnkeep.bootstrap.switch import open_deployment

KEY = "workflow-dispatch:chat"


@pytest.fixture
async def turnkeep(open_plane, redis_url, deployment, tmp_path):
    """Runs a command beside a live gateway, whose settings it does not share."""
    plane = await open_plane(TURNKEEP_INTERNAL_USERS="ann")

    async def live():
        return (await plane.get("/surfaces"))["surfaces"][0]["gateways"]

    async def run(*arguments, succeeds=True, python=()):
        env = {"REDIS_URL": redis_url, "TURNKEEP_DEPLOYMENT": deployment}
        command = [sys.executable, *python, "-m", "turnkeep", *arguments]
        done = await asyncio.to_thread(subprocess.run, command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stderr
        return done.stdout + done.stderr

    await async_wait_until(live)
    return run


async def test_flags_are_set_explained_and_audited(turnkeep, redis):
    assert "workflow for internal users" in await turnkeep("flags", "set", "chat", "Internal", "-m", "try \x1b[2J it")
    assert "ann on chat: workflow, by redis-override" in await turnkeep("flags", "explain", "chat", "ann")
    redis.set(KEY, "of")
    assert "holds nonsense ('of')" in await turnkeep("flags", "status")
    assert json.loads(await turnkeep("flags", "clear", "chat", "--json"))["source"] == "env-default"
    history = await turnkeep("flags", "history")
    assert [line.split()[3:6] for line in history.splitlines()[1:]] == [
        ["clear", "of", "-"],
        ["set", "internal", "of"],
        ["set", "-", "internal"],
    ]
    assert "\x1b" not in history


async def test_a_misspelt_kill_fails_and_a_real_one_imports_little(turnkeep, redis):
    assert "only chat, radar" in await turnkeep("flags", "kill", "caht", succeeds=False)
    assert redis.keys("workflow-dispatch:*") == []
    output = await turnkeep("flags", "kill", "chat", python=["-X", "importtime"])
    assert redis.get(KEY) == b"off"
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "redis" in imported
    assert not imported & {"pydantic_settings", "structlog", "fastapi", "temporalio", "anthropic", "posthog"}


async def test_a_rollout_is_started_shown_and_aborted(turnkeep, redis):
    plan = ["--stages", "10%, 100", "--baseline", "0", "--hold", "2h", "--margin", "first-token=40%"]
    assert "[10% 2h] > 100% 2h > bake 14d" in await turnkeep("canary", "start", "chat", *plan)
    assert redis.get(KEY) == b"10"
    status = await turnkeep("canary", "status", "chat")
    assert "200 more workflow runs" in status
    assert "40 percent" in status
    assert "aborted" in await turnkeep("canary", "abort", "chat")
    assert redis.get(KEY) == b"off"


@pytest.mark.parametrize(
    "env",
    [
        {},
        {"TURNKEEP_ENV": "staging"},
        {"TURNKEEP_ENV": " Staging"},
        {"TURNKEEP_DEPLOYMENT": ""},
        {"TURNKEEP_DEPLOYMENT": "eu-1"},
    ],
)
async def test_the_command_line_finds_the_same_deployment_as_a_gateway(env, monkeypatch, redis_url):
    for name, value in {"REDIS_URL": redis_url, **env}.items():
        monkeypatch.setenv(name, value)
    async with open_deployment() as (_, keys):
        assert keys.deployment == CoreSettings().deployment
