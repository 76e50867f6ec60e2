import json

import pytest
from pydantic import BaseModel
from qstash import Receiver
from qstash.errors import SignatureError

from tests.jobs.conftest import OPERATOR
from tests.jobs.sending import CURRENT_KEY, NEXT_KEY, PUBLIC_URL, radar, signature
from turnkeep import Agent, App, tool
from turnkeep.bootstrap.settings.all import load_settings
from turnkeep.contracts.errors import SetupError

URL = f"{PUBLIC_URL}/api/radar/run"


def official_receiver_accepts(signed, body):
    try:
        Receiver(CURRENT_KEY, NEXT_KEY).verify(signature=signed, body=body.decode(), url=URL)
    except SignatureError:
        return False
    return True


async def test_signatures_are_judged_as_the_official_receiver_judges_them(serve):
    jobs, body = await serve("inline"), json.dumps(radar(prompt="Über 5 €?"), ensure_ascii=False, indent=1).encode()
    good = [signature(body), signature(body, key=NEXT_KEY), signature(body, padded=False)]
    bad = [
        signature(body, key="sig_another_0123456789abcdefghijklmnop"),
        signature(body + b" "),
        signature(body, "https://elsewhere.example.com/api/radar/run"),
        signature(body, f"{PUBLIC_URL}/api/documents/run"),
        signature(body, iss="Someone"),
        signature(body, age=600),
        signature(body, age=-600),
        "nonsense",
        "",
    ]
    for signed in bad + good:
        response = await jobs.run(body, headers={"Upstash-Signature": signed})
        assert official_receiver_accepts(signed, body) == (signed in good)
        assert response.status_code == (200 if signed in good else 401), response.text
        assert len(jobs.model.requests) == (signed in good)


async def test_clock_skew_a_path_prefix_and_a_query_are_allowed_for(serve):
    jobs, body = await serve("inline", TURNKEEP_PUBLIC_URL=f"{PUBLIC_URL}/agents/"), json.dumps(radar()).encode()
    url = f"{PUBLIC_URL}/agents/api/radar/run"
    for query, age in [("", -20), ("", 320), ("?from=cron", 0)]:
        signed = {"Upstash-Signature": signature(body, url + query, age=age)}
        assert (await jobs.http.post(f"/api/radar/run{query}", content=body, headers=signed)).status_code == 200
    refused = await jobs.run(body)
    assert refused.status_code == 401
    assert "TURNKEEP_PUBLIC_URL" in refused.text


async def test_routes_are_closed_without_their_own_credential(serve):
    jobs = await serve(worker=False, QSTASH_CURRENT_SIGNING_KEY=None, QSTASH_NEXT_SIGNING_KEY=None)
    assert (await jobs.run(radar())).status_code == 401
    for path in ("start", "schedules"):
        assert (await jobs.http.post(f"/api/radar/{path}", json=radar(), headers=OPERATOR)).status_code == 401
    for path, methods in (await jobs.http.get("/openapi.json")).json()["paths"].items():
        for method in methods if path.startswith("/api/radar/") else ():
            assert (await jobs.http.request(method, path)).status_code == 401, path


async def test_a_body_that_can_never_be_valid_is_not_retried_and_names_the_cause(serve):
    jobs = await serve(worker=False)
    for body, cause in [
        (b"{", "not valid JSON"),
        (b"\xff", "not valid JSON"),
        ([], "JSON object"),
        (radar(radar_id=None), "radar_id is missing"),
        (radar(execution_id=None), "execution_id is missing"),
        (radar(radar_id=True), "radar_id must be"),
        (radar(radar_id=10**30), "radar_id must be"),
        (radar(execution_id="x" * 257), "execution_id must be"),
        (radar(user_id={"id": 1}), "user_id must be"),
        (radar(prompt="  "), "prompt:"),
        (radar(context=[1]), "context:"),
    ]:
        response = await jobs.run(body)
        assert (response.status_code, response.headers["upstash-nonretryable-error"]) == (489, "true")
        assert cause in response.json()["error"]["message"]
        if not isinstance(body, bytes):
            assert (await jobs.start(body)).status_code == 400


async def test_bodies_are_read_as_people_send_them(serve, path):
    jobs = await serve(path)
    body = radar(radar_id=7, user_id=0, execution_id=None, context={"tz": "UTC"}, callback_url=f"{jobs.model.url}/no")
    response = await jobs.run(body, headers={"Upstash-Message-Id": "msg_1", "Upstash-Schedule-Id": "scd_1"})
    assert response.status_code == {"workflow": 202, "inline": 200}[path]
    [callback] = await jobs.callbacks()
    ids = {"radar_id": "7", "user_id": "0", "execution_id": "msg_1", "schedule_id": "scd_1", "status": "COMPLETED"}
    assert ids.items() <= callback.items()
    assert jobs.model.requests[0].user_text == 'Down 5%?\n\nContext: {"tz":"UTC"}'
    assert (await jobs.start(radar(radar_id="7", execution_id="msg_1"))).json()["duplicate"] is True


async def test_ids_with_separators_stay_apart(serve, path):
    jobs, pairs = await serve(path), [("a/b", "c"), ("a", "b/c"), ("{a} é:", "%2F?&#")]
    for radar_id, execution_id in pairs:
        assert (await jobs.start(radar(radar_id=radar_id, execution_id=execution_id))).json()["duplicate"] is False
    assert {(each["radar_id"], each["execution_id"]) for each in await jobs.callbacks(3)} == set(pairs)
    for radar_id, execution_id in pairs:
        shown = (await jobs.operate("GET", "/status", id=radar_id, execution_id=execution_id)).json()
        assert shown["status"] == "COMPLETED"


class Page(BaseModel):
    text: str


class Count(BaseModel):
    words: int


async def test_a_job_can_keep_its_existing_sender_and_receiver(serve, path):
    app = App()
    app.job(
        "pages",
        agent=Agent("Count."),
        input=Page,
        output=Count,
        parse=lambda sent: {"id": sent["pageId"], "user_id": sent["owner"], "input": {"text": sent["body"]}},
        callback=lambda body, call: {"pageId": int(call.id), "text": call.input.text, **body["result"]},
    )
    jobs = await serve(path, ['{"words": 2}'], app=app)
    await jobs.run({"pageId": 4, "owner": "ada", "body": "Two words"}, "pages", {"Upstash-Message-Id": "m"})
    assert await jobs.callbacks() == [{"pageId": 4, "text": "Two words", "words": 2}]
    refused = await jobs.run({"owner": "ada"}, "pages")
    assert refused.status_code == 489
    assert "pageId" in refused.text


@pytest.mark.parametrize(
    ("name", "value", "also"),
    [
        ("TURNKEEP_CALLBACK_SECRET", "a plain password, not a key", {}),
        ("TURNKEEP_CALLBACK_SECRET", "whsec_c2hvcnQ=", {}),
        ("TURNKEEP_PUBLIC_URL", "agents.example.com", {}),
        ("TURNKEEP_MY_JOB_CONCURRENCY", "0", {}),
        ("TURNKEEP_MY_JOB_JITTER_SECONDS", "nan", {}),
        ("TURNKEEP_MY_JOB_CALLBACK_URL", "example.com/results", {}),
        ("TURNKEEP_MY_JOB_CALLBACK_TOKEN", "two words", {}),
        ("TURNKEEP_MY_JOB_CALLBACK_AWS_REGION", "us-east-1", {"TURNKEEP_MY_JOB_CALLBACK_TOKEN": "token"}),
    ],
)
def test_a_bad_setting_is_named_at_start_up(monkeypatch, name, value, also):
    for variable, text in {name: value, **also}.items():
        monkeypatch.setenv(variable, text)
    with pytest.raises(SetupError, match=name) as refusal:
        load_settings(["my-job"])
    assert value not in str(refusal.value) or value == "0"


@pytest.mark.parametrize("name", ["TURNKEEP_CALLBACK_SECRET", "TURNKEEP_PUBLIC_URL"])
async def test_half_a_configuration_is_refused_at_start_up(serve, name):
    with pytest.raises(SetupError, match=name):
        await serve(**{name: None})


def test_an_agent_with_an_approval_tool_cannot_be_a_job():
    @tool(needs_approval=True)
    def sell() -> None:
        """Sell."""

    with pytest.raises(SetupError, match="sell"):
        App(radar=Agent(tools=[sell]))
