"""Gate, analyse and deliver, on both paths."""

import json
import socket
from urllib.parse import urlsplit

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from standardwebhooks import Webhook

from tests.jobs.sending import ANSWER, CALLBACK_SECRET, RESULT, radar
from tests.support import Recorder, async_wait_until
from tests.support import Reply as HttpReply
from turnkeep import Agent, App, FailJob, SkipJob, ToolContext, tool
from turnkeep.contracts.telemetry import CallbackFailed
from turnkeep.runs.jobs import delivery
from turnkeep.testing import HttpError, Reply, ToolCall

PATH_AND_TIMING = ("dispatch_path", "workflow_run_id", "duration_ms")


def app_with_tool(calls):
    @tool
    async def look(ctx: ToolContext) -> str:
        """Look at the portfolio."""
        calls.append((ctx.user_id, ctx.context))
        return "-6%"

    return App(radar=Agent("Check the radar.", tools=[look], max_retries=0))


async def test_both_paths_give_the_same_signed_callback(serve, deployment):
    calls = []
    for count, path in enumerate(["workflow", "inline"], 1):
        settings = {"TURNKEEP_DEPLOYMENT": f"{deployment}-{path}", "TURNKEEP_RADAR_CALLBACK_TOKEN": "Bearer t0ken"}
        jobs = await serve(path, [ToolCall("look"), ANSWER], app=app_with_tool(calls), **settings)
        await jobs.run(radar(schedule_id="s1", context={"currency": "EUR"}))
        await jobs.callbacks(count)
    assert calls == [("ada", {"currency": "EUR"})] * 2
    assert jobs.model.requests[0].body["output_config"]["format"]["type"] == "json_schema"
    assert {request.headers["authorization"] for request in jobs.receiver.requests} == {"Bearer t0ken"}
    workflow, inline = (Webhook(CALLBACK_SECRET).verify(each.body, each.headers) for each in jobs.receiver.requests)
    assert [bool(workflow.pop(name)) for name in PATH_AND_TIMING] == [True, True, True]
    assert [inline.pop(name) for name in PATH_AND_TIMING][:2] == ["inline", None]
    assert workflow == inline
    assert inline == {
        "radar_id": "r1",
        "execution_id": "e1",
        "schedule_id": "s1",
        "user_id": "ada",
        "status": "COMPLETED",
        "result": RESULT,
        "error_class": None,
        "dispatch_source": "env-default",
        "model": "claude-sonnet-5-6",
        "usage": {
            "input_tokens": 20,
            "output_tokens": 10,
            "cache_read_input_tokens": 0,
            "cache_creation_input_tokens": 0,
        },
    }


async def test_the_gate_skips_fails_or_passes_a_job(serve, path):
    app, asked = App(radar=Agent()), []

    @app.gate("radar")
    def gate(call):
        asked.append(call.id)
        if call.id == "flaky" and asked.count("flaky") > 1:
            return
        raise {"skip": SkipJob(), "fail": FailJob("no_plan")}.get(call.id, OSError("the database is down"))

    jobs = await serve(path, app=app)
    for name in ("skip", "fail", "broken", "flaky"):
        await jobs.until_taken(radar(radar_id=name))
    assert {each["radar_id"]: (each["status"], each["error_class"]) for each in await jobs.callbacks(4)} == {
        "skip": ("SKIPPED", None),
        "fail": ("FAILED", "no_plan"),
        "broken": ("FAILED", "gate_error"),
        "flaky": ("COMPLETED", None),
    }
    assert (asked.count("broken"), len(jobs.model.requests)) == (3, 1)


async def test_a_job_with_no_user_fails_through_the_callback(serve):
    jobs = await serve("workflow")
    for number, user_id in enumerate([None, "", " "]):
        assert (await jobs.run(radar(user_id=user_id, execution_id=number))).status_code == 200
    outcomes = {(each["status"], each["error_class"], each["dispatch_source"]) for each in await jobs.callbacks(3)}
    assert outcomes == {("FAILED", "missing_user", "fail-closed")}
    assert not jobs.model.requests


async def test_output_is_repaired_once_and_business_outcomes_are_not_retried(serve, path):
    too_sure = json.dumps(RESULT | {"confidence": 7})
    scripts = {
        "repaired": [too_sure, ANSWER],
        "invalid_output": [too_sure, "No."],
        "token_limit": [Reply('{"sendAl', stop_reason="max_tokens")],
        "refusal": [Reply("No.", stop_reason="refusal")],
    }
    jobs = await serve(path, [reply for script in scripts.values() for reply in script])
    for count, name in enumerate(scripts, 1):
        assert len(await jobs.until_taken(radar(radar_id=name))) == 1
        callback = (await jobs.callbacks(count))[-1]
        assert (callback["result"], callback["error_class"]) == ((RESULT, None) if name == "repaired" else (None, name))
    assert len(jobs.model.requests) == 6


async def test_a_retry_resumes_from_the_journal(serve, path):
    calls = []
    jobs = await serve(path, [ToolCall("look"), HttpError(529), HttpError(500), ANSWER], app=app_with_tool(calls))
    assert await jobs.until_taken(radar()) == {"workflow": [202], "inline": [503, 503, 200]}[path]
    assert [each["result"] for each in await jobs.callbacks()] == [RESULT]
    assert len(calls) == 1


async def test_the_third_failed_attempt_delivers_failed_and_alerts_slack(serve, path):
    with Recorder() as slack:
        jobs = await serve(path, lambda request: HttpError(529), SLACK_WEBHOOK_URL=slack.url)
        statuses = await jobs.until_taken(radar(radar_id="<!channel>"))
        assert statuses == {"workflow": [202], "inline": [503, 503, 200]}[path]
        [callback] = await jobs.callbacks()
        assert (callback["status"], callback["error_class"]) == ("FAILED", "model_unavailable")
        assert len(jobs.model.requests) == 3
        [alert] = await async_wait_until(lambda: slack.requests)
        assert "&lt;!channel&gt;" in alert.body.decode()
        assert "<!channel>" not in alert.body.decode()


async def test_an_inline_job_that_is_never_delivered_again_ends_as_failed(serve, monkeypatch):
    monkeypatch.setattr("turnkeep.store.claims.ABANDON_MS", 1)
    monkeypatch.setattr("turnkeep.sweeper.sweeper.ABANDON_MS", 1)
    jobs = await serve("inline", [HttpError(529)])
    assert (await jobs.run(radar())).status_code == 503
    assert [(each["status"], each["error_class"]) for each in await jobs.callbacks()] == [("FAILED", "abandoned")]


async def test_passing_trouble_at_the_receiver_is_retried_with_the_same_result(serve, path, recorder, monkeypatch):
    monkeypatch.setattr(delivery, "LONGEST_BACKOFF_SECONDS", 0.1)
    recorder.script(500, 408, 429)
    jobs = await serve(path)
    assert (await jobs.run(radar())).status_code == {"workflow": 202, "inline": 503}[path]
    assert (await jobs.until(delivery="delivered"))["delivery_attempts"] == 4
    assert len({(request.body, request.headers["webhook-id"]) for request in recorder.requests}) == 1
    assert (await jobs.operate("GET", "/executions", undelivered=True)).json()["executions"] == []
    assert len(jobs.model.requests) == 1


async def test_an_unreachable_receiver_is_given_up_on_after_a_day(serve, path, monkeypatch):
    monkeypatch.setattr(delivery, "LONGEST_BACKOFF_SECONDS", 0.1)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        jobs = await serve(path, TURNKEEP_CALLBACK_URL=f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        await jobs.run(radar())
        await async_wait_until(lambda: len(jobs.running.emitted(CallbackFailed)) >= 2)
        await jobs.until(delivery="pending")
        monkeypatch.setattr(delivery, "RETRY_FOR_MS", 0)
        assert (await jobs.until(delivery="undelivered"))["result"] == RESULT


@pytest.mark.parametrize("status", [403, 307])
async def test_a_refused_result_is_kept_listed_and_can_be_sent_again(serve, path, recorder, status):
    recorder.script(HttpReply(status, headers={"Location": f"{recorder.url}/moved"}))
    jobs = await serve(path)
    assert (await jobs.run(radar())).status_code == {"workflow": 202, "inline": 489}[path]
    await jobs.until(delivery="undelivered", delivery_attempts=1)
    assert [request.path for request in recorder.requests] == ["/results"]
    [listed] = (await jobs.operate("GET", "/executions", undelivered=True)).json()["executions"]
    assert listed["execution_id"] == "e1"

    assert (await jobs.operate("POST", "/redeliver", id="r1", execution_id="e1")).json()["sent"] is True
    assert (await jobs.operate("GET", "/executions", undelivered=True)).json()["executions"] == []


async def test_a_rejected_callback_is_an_ordinary_error_for_the_back_end(serve, recorder):
    recorder.reply = 404
    response = await (await serve("inline")).start(radar())
    assert (response.status_code, response.json()["error"]["code"]) == (502, "callback_rejected")


async def test_with_no_callback_url_the_status_route_has_the_result(serve, path):
    jobs = await serve(path, TURNKEEP_CALLBACK_URL=None, TURNKEEP_CALLBACK_SECRET=None)
    assert (await jobs.operate("GET", "/status", id="r1", execution_id="e1")).status_code == 404
    assert (await jobs.start(radar())).is_success
    assert (await jobs.until(delivery="kept"))["result"] == RESULT


async def test_a_callback_can_be_signed_for_api_gateway(serve, recorder):
    url = f"{recorder.url}/prod/results?kind=radar"
    aws = {"AWS_ACCESS_KEY_ID": "AKIDTEST", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_SESSION_TOKEN": "session"}
    jobs = await serve("inline", TURNKEEP_RADAR_CALLBACK_URL=url, TURNKEEP_RADAR_CALLBACK_AWS_REGION="eu-west-1", **aws)
    await jobs.run(radar())
    [sent] = recorder.requests
    fields = dict(part.split("=") for part in sent.headers["authorization"].split(" ", 1)[1].split(", "))
    assert fields["Credential"].endswith("/eu-west-1/execute-api/aws4_request")

    signed = {name: sent.headers[name] for name in fields["SignedHeaders"].split(";")}
    assert (signed["host"], signed["x-amz-security-token"]) == (urlsplit(url).netloc, "session")
    received = AWSRequest("POST", recorder.url + sent.path, signed, sent.body)
    received.context["timestamp"] = sent.headers["x-amz-date"]
    check = SigV4Auth(Credentials("AKIDTEST", "secret"), "execute-api", "eu-west-1")
    assert fields["Signature"] == check.signature(
        check.string_to_sign(received, check.canonical_request(received)), received
    )
    assert Webhook(CALLBACK_SECRET).verify(sent.body, sent.headers)["result"] == RESULT
