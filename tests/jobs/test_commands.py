import asyncio
import json

import pytest
from structlog.testing import capture_logs
from typer.testing import CliRunner

from examples import documents, proactive
from tests.jobs.sending import ANSWER, RESULT, radar
from tests.support import async_wait_until
from turnkeep.cli.job import cli
from turnkeep.contracts.errors import Refusal, SetupError
from turnkeep.testing import HttpError, ScriptedModel


@pytest.fixture(autouse=True)
def quiet_service():
    """It shares this process's stdout with the commands."""
    with capture_logs():
        yield


def invoke(*arguments, env, status=0):
    done = CliRunner().invoke(cli, arguments, env=env, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def commands(jobs):
    """The service's tokens are in this process's environment already."""
    return lambda *arguments, status=0: asyncio.to_thread(
        invoke, *arguments, env={"TURNKEEP_URL": f"{jobs.running.url}/"}, status=status
    )


async def until_printed(job, text, *arguments):
    async def printed():
        return text in await job(*arguments)

    await async_wait_until(printed, 60, interval=0.2)


async def test_run_show_list_and_redeliver(serve, path, recorder):
    jobs = await serve(path)
    job = commands(jobs)
    ran = await job("run", "radar", "Down 5%?", "--id", "r1", "--execution-id", "e1", "--user", "ada", "--json")
    assert (ran["result"], ran["dispatch_path"]) == (RESULT, path)
    await jobs.until(delivery="delivered")
    assert "Down 6%." in await job("show", "radar", "r1", "e1")
    assert "COMPLETED" in await job("list", "radar", "--since", "5 min", "--status", "completed")
    assert (await job("list", "radar", "--since", "2999-01-01", "--json"))["executions"] == []

    recorder.script(403, 403)
    await jobs.run(radar(execution_id="e2"))
    await until_printed(job, "undelivered", "list", "radar", "--undelivered")
    assert "http_403" in await job("redeliver", "radar", "r1", "e2", status=1)
    [sent] = await job("redeliver", "radar", "--undelivered", "--json")
    assert (sent["execution_id"], sent["outcome"]) == ("e2", "delivered")


async def test_retry_runs_each_failure_once_more_however_often_it_is_asked(serve, path):
    jobs = await serve(path, [HttpError(401), ANSWER, ANSWER])
    job = commands(jobs)
    await job("run", "radar", "First", "--execution-id", "e1", status=1)
    await job("run", "radar", "Second", "--execution-id", "e2")
    for outcome in ("started", "already retried"):
        [retried] = await job("retry", "radar", "--failed", "--since", "1h", "--json")
        assert (retried["outcome"], retried["retry"]) == (outcome, "e1~retry1")
    statuses = {each["execution_id"]: each["status"] for each in await jobs.callbacks(3)}
    assert statuses == {"e1": "FAILED", "e2": "COMPLETED", "e1~retry1": "COMPLETED"}
    assert [request.user_text for request in jobs.model.requests] == ["First", "Second", "First"]
    assert "Only a failed" in await job("retry", "radar", "cli", "e2", status=1)


async def test_run_sees_an_inline_job_through_a_failed_attempt_and_a_refused_callback(serve, recorder):
    recorder.reply = 403
    job = commands(await serve("inline", [HttpError(529), ANSWER]))
    ran = await job("run", "radar", "Down?", "--json")
    assert (ran["result"], ran["failed_attempts"], ran["delivery"]) == (RESULT, 1, "undelivered")


async def test_pause_resume_and_schedules(serve):
    jobs = await serve()
    job = commands(jobs)
    assert "is paused" in await job("pause", "radar")
    assert (await job("run", "radar", "Down?", "--no-wait", "--json"))["status"] == "QUEUED"
    assert (await job("resume", "radar", "--json"))["paused"] is False
    await jobs.callbacks()

    options = ("--id", "r 1", "--user", "ada", "--cron", "0 9 1 1 *", "--tz", "Europe/Paris")
    assert "-01-01T08:00:00" in await job("schedule", "create", "radar", "Down?", *options)
    await until_printed(job, "Europe/Paris", "schedule", "list", "radar")
    assert (await job("schedule", "pause", "radar", "r 1", "--json"))["paused"] is True
    assert (await job("schedule", "resume", "radar", "r 1", "--json"))["paused"] is False
    await job("schedule", "delete", "radar", "r 1")


async def test_mistakes_are_named(serve):
    job = commands(await serve(worker=False))
    for arguments, cause in [
        (("list", "radra"), "no job 'radra'"),
        (("list", "radar", "--since", "lately"), "--since cannot be"),
        (("retry", "radar", "--failed"), "needs --since"),
        (("redeliver", "radar"), "--undelivered"),
        (("run", "radar"), "prompt"),
        (("run", "radar", "--input", "{'a': 1}"), "not valid JSON"),
        (("show", "radar", "r1", "e1"), "no such execution"),
    ]:
        with pytest.raises((Refusal, SetupError), match=cause):
            await job(*arguments)


def test_simulate_needs_no_server_and_compares_with_a_saved_result(tmp_path):
    changed = json.dumps(RESULT | {"sendAlert": False, "summary": "Other words."})
    saved = tmp_path / "saved.json"
    with ScriptedModel([ANSWER, ANSWER, changed]) as model:
        first = invoke("simulate", "radar", "Down 5%?", "--json", env=model.environment)
        assert first["result"] == RESULT
        saved.write_text(json.dumps(first))
        compare = ("simulate", "radar", "--compare", str(saved))
        assert "matches" in invoke(*compare, env=model.environment)
        compared = invoke(*compare, "--ignore", "summary", "--json", env=model.environment, status=1)
    assert compared["differences"] == [{"field": "sendAlert", "saved": True, "new": False}]
    assert [request.user_text for request in model.requests] == ["Down 5%?"] * 3


async def test_the_examples_run(serve, deployment):
    job = commands(await serve(script=None, app=documents.app))
    digest = await job("run", "documents", "--input", '{"title": "Q3", "text": "Sales rose 4%."}', "--json")
    assert documents.Digest(**digest["result"]).summary

    job = commands(await serve(script=None, app=proactive.app, TURNKEEP_DEPLOYMENT=f"{deployment}-2"))
    assert (await job("run", "prompts", "--input", '{"interests": ["bonds"]}', "--json"))["result"]["prompts"]
    assert (await job("run", "prompts", "--json"))["status"] == "SKIPPED"
