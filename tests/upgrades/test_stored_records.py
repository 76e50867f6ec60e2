"""This release opens what earlier ones stored, and finishes the runs that they left in flight."""

import json
from urllib.parse import quote

import pytest
from temporalio.client import Client

from tests.support import OPERATOR_TOKEN, async_wait_until
from tests.support.chat import ChatClient, http_session
from tests.support.service import run_service
from tests.upgrades import app as recorded_app
from tests.upgrades.samples import DEPLOYMENT, RELEASES, load_history, load_redis
from turnkeep.dispatch.temporal import TASK_TIMEOUT
from turnkeep.testing import ScriptedModel

OPERATOR = {"Authorization": f"Bearer {OPERATOR_TOKEN}"}
ANSWER = "Half and half."


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
def model():
    with ScriptedModel(recorded_app.script({})) as model:
        yield model
    assert [request.rejection for request in model.requests if request.rejection] == []


async def start_open_workflows(release, address, deployment):
    """A history cannot be put into Temporal, so each open workflow starts again with its recorded id and input."""
    client = await Client.connect(address)
    for history in map(load_history, release.glob("histories/*.json")):
        if not history.events[-1].HasField("workflow_execution_completed_event_attributes"):
            start = history.events[0].workflow_execution_started_event_attributes
            await client.start_workflow(
                start.workflow_type.name,
                args=[json.loads(payload.data) for payload in start.input.payloads],
                id=history.workflow_id.replace(DEPLOYMENT, deployment, 1),
                task_queue=start.task_queue.name.replace(DEPLOYMENT, deployment),
                task_timeout=TASK_TIMEOUT,
            )


@pytest.fixture
async def chat(release, redis, redis_url, temporal_address, deployment, model, recorder):
    """A client of this release, started on the earlier one's data."""
    env = model.environment | {
        "REDIS_URL": redis_url,
        "TEMPORAL_ADDRESS": temporal_address,
        "TURNKEEP_DEPLOYMENT": deployment,
        "TURNKEEP_CALLBACK_URL": recorder.url,
        "TURNKEEP_CALLBACK_SECRET": recorded_app.CALLBACK_SECRET,
    }
    recorded_app.ran.clear()
    await start_open_workflows(release, temporal_address, deployment)
    load_redis(redis, release, deployment)
    async with run_service(recorded_app.app, env) as running, http_session() as http:
        yield ChatClient(http, running.url)


def as_far_as(recorded, answer):
    """The answer without fields that were added since. Times have been moved, so they count as equal."""
    if isinstance(recorded, dict) and isinstance(answer, dict):
        shared = recorded.keys() & answer.keys()
        return {key: recorded[key] if key.endswith("_at") else as_far_as(recorded[key], answer[key]) for key in shared}
    if isinstance(recorded, list) and isinstance(answer, list) and len(recorded) == len(answer):
        return list(map(as_far_as, recorded, answer))
    return answer


async def test_what_had_ended_reads_as_it_did(chat, release):
    answers = json.loads((release / "answers.json").read_text())
    for path, recorded in answers["json"].items():
        status, answer = await chat.call("GET", path)
        assert (status, as_far_as(recorded, answer)) == (200, recorded), path
    for run_id, recorded in answers["streams"].items():
        assert (await (await chat.resume(run_id)).finish()).raw.decode() == recorded
    assert (await chat.call("GET", "/api/claude/runs/erased"))[0] == 404
    listed = (await chat.call("GET", "/api/claude/conversations"))[1]["conversations"]
    assert {each["id"] for each in listed} == {"talk", "open"}


async def test_the_control_plane_carries_on(chat):
    async def read(path):
        status, answer = await chat.acting_as(headers=OPERATOR).call("GET", f"/api/operator/{path}")
        assert status == 200, answer
        return answer

    assert (await chat.turn("hi")).headers["x-dispatch-source"] == "redis-override"
    assert "A drill" in [entry["reason"] for entry in (await read("audit"))["entries"]]
    assert "run_overdue" in [alert["kind"] for alert in (await read("alerts"))["alerts"]]
    assert (await read("surfaces/radar/rollout"))["rollout"]["state"] == "running"
    assert len((await read("surfaces"))["surfaces"]) == 2
    assert (await read("surfaces/chat/report?window=24h"))["paths"]["workflow"]["completed"] >= 4
    runs = (await read("runs?limit=100"))["runs"]
    assert len(runs) > 20
    for run in runs:
        await read(f"runs/show?text=true&run={quote(run['ref'])}")


async def test_runs_in_flight_are_finished(chat, model, recorder):
    assert (await chat.answer("waiting", "call_0"))[0] == 200
    names = ("mid-answer", "mid-tool", "mid-repeatable-tool", "waiting", "inline-mid-answer")
    streams = {name: await (await chat.resume(name)).finish() for name in names}
    assert streams.pop("inline-mid-answer").outcome == "gateway_lost"
    assert {(stream.outcome, stream.text) for stream in streams.values()} == {("completed", ANSWER)}
    assert "rewind" in streams["mid-answer"].events
    assert streams["mid-tool"].data("tool_result")[0]["is_error"]
    assert [request.user_text for request in model.requests].count("quote hang") == 1

    operator = chat.acting_as(headers=OPERATOR)
    assert (await operator.call("POST", "/api/radar/redeliver?id=watch&execution_id=rejected"))[0] == 200

    def delivered():
        bodies = [request.json() for request in recorder.requests]
        return {body["execution_id"]: body["result"] for body in bodies if body["radar_id"] == "watch"}

    jobs = ("undelivered", "rejected", "job-mid-tool", "job-in-queue")
    await async_wait_until(lambda: len(delivered()) >= len(jobs), 90)
    assert delivered() == dict.fromkeys(jobs, recorded_app.RESULT)
    once_each = [("order", "waiting"), ("slow_read", "mid-repeatable-tool"), ("slow_read", "radar/watch/job-mid-tool")]
    assert sorted(recorded_app.ran) == once_each

    # A repeated request is still recognised, and a conversation goes on with its attachment and signed thinking.
    calls = len(model.requests)
    assert (await chat.turn("pause", run_id="long")).text == ANSWER and len(model.requests) == calls
    assert (await chat.turn("More", conversation_id="talk")).outcome == "completed"
    sent = json.dumps(model.requests[-1].messages)
    assert "AAAA" * 256 in sent and "A tool would help." in sent
