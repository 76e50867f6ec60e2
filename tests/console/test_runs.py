"""`turnkeep runs` and the operator's runs API, against a real gateway."""

import json
from urllib.parse import quote

import pytest
from temporalio.client import Client

from tests.console.site import APP, TEMPORAL_UI
from tests.support import as_user, wait_until
from turnkeep.testing import Hold


def summaries(run):
    return [event["summary"] + " (rewound)" * event["rewound"] for event in run["timeline"]]


def completions(gateway, run_id):
    return [line for line in gateway.logs.splitlines() if "workflow_completed" in line and f'"{run_id}"' in line]


def test_timeline_has_steps_tools_and_rewinds_but_no_text(site):
    run = site.show(site.turn("steps", "quote secret"))
    assert summaries(run) == [
        "Accepted on the workflow path, by redis-override",
        "Model call 1",
        "Answer, 7 characters (rewound)",
        "Rewound: the model call broke off, and is made again",
        "Answer, 8 characters",
        "Calls get_quote",
        "10 tokens in, 5 out",
        "get_quote returned",
        "Model call 2",
        "Answer, 22 characters",
        "10 tokens in, 5 out",
        "Completed (end_turn)",
    ]
    times = [event["at"] for event in run["timeline"] if event["at"]]
    assert len(times) == 3 and times == sorted(times)
    assert not any(word in json.dumps(run) for word in ("secret", "NVDA", "Looking", "142.80."))
    assert json.loads(site.cli("show", "steps", "--json")) == run


async def test_link_names_the_workflow_that_temporal_has(site, temporal_address):
    workflow = site.show(site.turn("linked"))["workflow"]
    described = await (await Client.connect(temporal_address)).get_workflow_handle(workflow["id"]).describe()
    name = quote(described.id, safe="")
    assert workflow["url"] == f"{TEMPORAL_UI}/namespaces/default/workflows/{name}/{described.run_id}/history"
    assert site.show(workflow["id"])["run_id"] == "linked"


def test_text_is_shown_on_request_and_cannot_steer_the_terminal(site):
    site.turn("escapes", "Hi \x1b[2J there", conversation_id="talk")
    shown = site.cli("show", "escapes", "--text")
    assert "| Hi \\x1b[2J there" in shown and "| You said Hi \\x1b[2J there" in shown and "\x1b" not in shown

    site.http.delete(f"{site.gateway.url}/api/claude/conversations/talk", headers=as_user("ann")).raise_for_status()
    erased = site.show("escapes", text=True)
    assert (erased["prompt"], erased["text"]) == (None, "")
    assert "Its steps were erased with their conversation" in summaries(erased)


def test_approval_shows_its_verdict(site):
    site.wait_for(run := site.begin("order", "buy"), status="waiting")
    assert summaries(site.show(run))[-2:] == ["Approval of place_order: unanswered", "Waiting for approval"]
    assert [found["ref"] for found in site.operator("GET", "runs", status="waiting").json()["runs"]] == [run]
    site.approve("order")
    site.wait_for(run, status="completed")
    assert "Approval of place_order: approved" in summaries(site.show(run))


def test_job_shows_its_delivery(site):
    site.receiver.script(500)
    site.job("my radar/1", "2027-01-02T03:00")
    site.wait_for("2027-01-02T03:00", delivery="delivered")
    assert summaries(site.show("2027-01-02T03:00"))[-1] == "Result delivered, after 2 attempts"
    assert "radar/my%20radar%2F1/2027-01-02T03%3A00" in site.cli("list", "--surface", "Radar", "--status", "COMPLETED")


def test_ambiguous_id_cancels_nothing_and_names_the_choices(site):
    runs = [site.held_turn("shared", user) for user in ("ann", "bob")]
    said = site.cli("cancel", "shared", succeeds=False)
    assert "ambiguous" in said and all(run in said for run in runs)
    assert site.operator("POST", "runs/cancel", run="shared").status_code == 409

    assert "Cancelled chat/bob/shared" in site.cli("cancel", "shared", "--user", "bob")
    assert [site.show(run)["status"] for run in runs] == ["running", "cancelled"]
    assert [site.operator("POST", "runs/cancel", run=runs[0]).json()["changed"] for _ in "12"] == [True, False]


@pytest.mark.parametrize("value", ["off", "100"])
def test_cancel_ends_the_stream_and_runs_the_hook_and_telemetry_once(site, value):
    site.set_key(value)
    run = site.held_turn(run_id := f"stop-{value}")
    tail = site.start_cli("tail", run, "--text")
    assert tail.stdout.readline() == "Model call 1\n"
    site.cli("cancel", run_id)
    assert tail.stdout.read() == "Answer: So far \nCancelled\n"  # communicate() would skip what readline() buffered

    site.gateway.wait_for(lambda: completions(site.gateway, run_id) and f"hook ran: {run_id}" in site.gateway.logs)
    assert "Nothing was changed" in site.cli("cancel", run_id)
    assert site.gateway.logs.count(f"hook ran: {run_id} cancelled") == len(completions(site.gateway, run_id)) == 1
    assert site.show(run, text=True)["text"] == "So far "


def test_cancelled_job_sends_one_callback(site):
    hold = site.script.holds["job"] = Hold(ping_every=1)
    site.job("slow", "cancel-me", "hold")
    wait_until(hold.reached.is_set)
    site.cli("cancel", "cancel-me")
    site.wait_for("cancel-me", delivery="delivered")
    [sent] = [request.json() for request in site.receiver.requests if b"cancel-me" in request.body]
    assert (sent["status"], sent["error_class"]) == ("FAILED", "cancelled")


def test_cancel_needs_no_gateway_and_the_next_one_finishes_the_run(site, redis):
    run = site.held_turn("orphan")
    site.gateway.kill()
    redis.delete(f"turnkeep:{site.cluster.env['TURNKEEP_DEPLOYMENT']}:{{fleet}}:gateways")  # as it would expire
    try:
        assert "No gateway is live" in site.cli("cancel", "orphan")
        [listed] = json.loads(site.cli("list", "--status", "cancelled", "--limit", "1", "--json"))["runs"]
        assert (listed["ref"], listed["phase"]) == (run, "sealed")
    finally:
        site.gateway = site.cluster.serve(APP)
    site.gateway.wait_for_log("hook ran: orphan cancelled")
    assert site.show(run)["phase"] == "ended" and len(completions(site.gateway, "orphan")) == 1


def test_every_route_needs_the_operator_token(site):
    for method, path in [("GET", "runs"), ("GET", "runs/show"), ("POST", "runs/cancel"), ("GET", "temporal")]:
        url = f"{site.gateway.url}/api/operator/{path}?run=steps"
        assert site.http.request(method, url, headers=as_user("ann")).status_code == 401
