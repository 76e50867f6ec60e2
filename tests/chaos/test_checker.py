"""The checker passes a faultless turn and job, and names the rule that each small change to them breaks."""

from dataclasses import replace

import pytest

from tests.chaos.checker import check
from tests.chaos.evidence import Callback, CallId, Evidence, Exchange, Fault, Key, ModelCall, Run, ToolRun, View
from tests.chaos.plans import Plan, StepPlan, ToolPlan, plan_blows, plan_runs
from tests.soak import Sample, by_period, excesses
from turnkeep.contracts import frames

GATEWAY, WORKER, OTHER = "gateway-a.1", "worker-a.1", "worker-b.1"
ORDER, PAY = CallId("turn", 0, 0, 1), CallId("job", 0, 0, 11)
USER_KEY = "turnkeep:production:{3}:user:ada"

FIRST_STEP = [
    ("start", {}),
    ("step", {}),
    ("text", {"delta": "0:0 "}),
    ("rewind", {"after": 1}),
    ("text", {"delta": "1:0 1:1 "}),
    ("tool_call", {"id": str(ORDER)}),
    ("usage", {}),
    ("approval", {}),
    ("tool_result", {}),
]
SECOND_STEP = [("step", {}), ("text", {"delta": "\n\n2:0 2:1 "}), ("usage", {})]
COMPLETED = [*FIRST_STEP, *SECOND_STEP, ("done", {"status": "completed"})]


def show(turn, events, path="workflow"):
    """Make these the frames that everyone saw."""
    turn.replay = b"".join(frames.encode(number, *event) for number, event in enumerate(events))
    turn.views = [View(0, turn.replay, 10)]
    text = frames.answer_text(frames.decode(turn.replay))
    status = {"status": events[-1][1].get("status"), "text": text, "dispatch_path": path}
    turn.exchanges.append(Exchange("status", GATEWAY, 20, 200, status))


def a_turn(name="turn"):
    turn = Run(Plan(name, "ada", (StepPlan(2, (ToolPlan("order"),)), StepPlan(2))))
    turn.exchanges = [Exchange("start", GATEWAY, 0, 200), Exchange("answer", GATEWAY, 3, 200, about=str(ORDER))]
    turn.model_calls = [
        ModelCall(0, 0, 1, WORKER, broke=True),
        ModelCall(1, 0, 2, WORKER),
        ModelCall(2, 1, 5, WORKER, told={ORDER: f"did {ORDER}"}),
    ]
    turn.tool_runs = [ToolRun(ORDER, "order", "key", 4, WORKER, ended=True)]
    show(turn, COMPLETED)
    return turn


def a_job():
    job = Run(Plan("job", "ada", (StepPlan(2, (ToolPlan("pay"),)), StepPlan(2)), is_job=True))
    body = {"status": "COMPLETED", "result": {"summary": "12:0 12:1 "}, "error_class": None, "dispatch_path": "inline"}
    job.exchanges = [
        Exchange("start", GATEWAY, 0, 200, {"duplicate": False, "dispatch_path": "inline"}, answered_at=6),
        Exchange("status", GATEWAY, 20, 200, body),
    ]
    job.model_calls = [ModelCall(11, 0, 1, GATEWAY), ModelCall(12, 1, 3, GATEWAY, told={PAY: f"did {PAY}"})]
    job.tool_runs = [ToolRun(PAY, "pay", "key", 2, GATEWAY, ended=True)]
    job.callbacks = [Callback(5, "msg_1", body, signed=True, accepted=True)]
    return job


@pytest.fixture
def evidence():
    return Evidence({"turn": a_turn(), "job": a_job()}, keys=[Key(f"{USER_KEY}:run:turn", True, {"phase": "ended"})])


def broken(evidence):
    return {violation.rule for violation in check(evidence)}


def again(items, **changes):
    items.append(replace(items[-1], **changes))


def test_faultless_runs_pass(evidence):
    assert check(evidence) == []


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("unfinished", lambda turn: show(turn, COMPLETED[:-1])),
        ("unfinished", lambda turn: setattr(turn, "gave_up", True)),
        ("one-done", lambda turn: show(turn, COMPLETED + COMPLETED[-1:])),
        ("frame-ids", lambda turn: again(turn.views, raw=turn.replay.replace(b"id: 4", b"id: 3"))),
        ("replay-differs", lambda turn: again(turn.views, raw=turn.replay.replace(b"0:0", b"9:0"))),
        ("wrong-text", lambda turn: show(turn, [event for event in COMPLETED if event[0] != "rewind"])),
        ("wrong-text", lambda turn: show(turn, FIRST_STEP + COMPLETED[-1:])),
        ("bad-rewind", lambda turn: show(turn, [*COMPLETED[:-1], ("rewind", {"after": 9}), COMPLETED[-1]])),
        ("status-differs", lambda turn: turn.answer_to("status").update(text="other")),
        ("tool-twice", lambda turn: again(turn.tool_runs, process=OTHER)),
        ("key-changed", lambda turn: again(turn.tool_runs, key="other")),
        ("two-replies", lambda turn: again(turn.tool_runs, call=ORDER._replace(serial=0))),
        ("tool-unrecorded", lambda turn: again(turn.tool_runs, call=ORDER._replace(serial=0))),
        ("unapproved", lambda turn: setattr(turn.tool_runs[0], "at", 2.5)),
        ("false-result", lambda turn: turn.tool_runs.clear()),
        ("false-result", lambda turn: turn.model_calls[2].told.update({ORDER: "The outcome is unknown"})),
        ("call-repeated", lambda turn: turn.model_calls.append(ModelCall(3, 0, 6, OTHER))),
        ("call-wasted", lambda turn: setattr(turn.model_calls[0], "broke", False)),
        ("two-endings", lambda turn: again(turn.exchanges, purpose="cancel", body={"status": "cancelled"})),
        ("unexcused-failure", lambda turn: show(turn, [*FIRST_STEP, ("done", {"status": "cancelled"})])),
        ("bad-answer", lambda turn: again(turn.exchanges, status=500)),
        ("bad-answer", lambda turn: again(turn.exchanges, purpose="pry")),
        ("history-differs", lambda turn: setattr(turn, "plan", replace(turn.plan, in_conversation=True))),
    ],
)
def test_a_changed_turn_breaks_its_rule(evidence, rule, change):
    change(evidence.runs["turn"])
    assert rule in broken(evidence)


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("unfinished", lambda job: job.callbacks.clear()),
        ("two-results", lambda job: again(job.callbacks, webhook_id="msg_2")),
        ("two-results", lambda job: again(job.callbacks, body=job.callbacks[0].body | {"status": "FAILED"})),
        ("two-results", lambda job: job.callbacks.insert(0, Callback(4, "msg_1", {"result": None}, True, False))),
        ("unsigned", lambda job: again(job.callbacks, signed=False)),
        ("two-runs", lambda job: job.exchanges.append(job.exchanges[0])),
        ("early-receipt", lambda job: setattr(job.exchanges[0], "answered_at", 4)),
        ("wrong-text", lambda job: job.callbacks[0].body.update(result={"summary": "another job's"})),
        ("tool-twice", lambda job: again(job.tool_runs)),
        ("unexcused-failure", lambda job: job.callbacks[0].body.update(error_class="attempts_exhausted")),
    ],
)
def test_a_changed_job_breaks_its_rule(evidence, rule, change):
    change(evidence.runs["job"])
    assert rule in broken(evidence)


def test_a_denied_tool_may_not_run(evidence):
    turn = evidence.runs["turn"]
    turn.plan = replace(turn.plan, steps=(StepPlan(2, (ToolPlan("order", approved=False),)), StepPlan(2)))
    assert "unapproved" in broken(evidence)


@pytest.mark.parametrize(
    "key",
    [
        Key("turnkeep:production:{3}:deadlines", False),
        Key("turnkeep:production:{job-radar}:kept:holders", False),
        Key(f"{USER_KEY}:live", True),
        Key(f"{USER_KEY}:rate", False),
        Key(f"{USER_KEY}:run:turn:journal", True),
        Key(f"{USER_KEY}:run:gone:frames", True),
        Key(f"{USER_KEY}:run:other", True, {"phase": "held"}),
        Key(f"{USER_KEY}:conversation:one", False, {"live": "turn"}),
    ],
    ids=lambda key: key.name,
)
def test_what_is_left_in_redis_is_a_leak(evidence, key):
    evidence.keys.append(key)
    assert broken(evidence) == {"leak"}


def stops(*processes):
    return [Fault("kill", process, 6, 6.1) for process in processes]


@pytest.mark.parametrize(
    ("error", "path", "faults", "allowed"),
    [
        ("gateway_lost", "inline", stops(GATEWAY), True),
        ("gateway_lost", "inline", [Fault("freeze", GATEWAY, 6, 15)], True),
        ("gateway_lost", "inline", stops("gateway-b.1"), False),
        ("gateway_lost", "inline", [Fault("kill", GATEWAY, 11, 12)], False),
        ("gateway_lost", "inline", [Fault("sigterm", GATEWAY, 6, 8)], False),
        ("gateway_lost", "inline", [Fault("sigterm", GATEWAY, -16, 10)], True),
        ("gateway_lost", "inline", [Fault("restart", "redis", 6, 8)], False),
        ("gateway_lost", "workflow", stops(GATEWAY), False),
        ("start_failed", "workflow", stops(GATEWAY), False),
        ("attempts_exhausted", "workflow", stops(WORKER, OTHER, "worker-a.2"), True),
        ("attempts_exhausted", "workflow", stops(WORKER, OTHER, GATEWAY), False),
        ("model_unavailable", "workflow", stops(WORKER), False),
        ("state_lost", "workflow", [Fault("restart", "redis", 6, 8)], False),
        ("workflow_lost", "workflow", [Fault("restart", "temporal", 6, 8)], False),
    ],
)
def test_a_failure_needs_a_fault_that_accounts_for_it(evidence, error, path, faults, allowed):
    show(evidence.runs["turn"], [*FIRST_STEP, ("error", {"code": error}), ("done", {"status": "failed"})], path)
    evidence.faults = faults
    # Even where each failure is allowed, a trial in which all turns fail does not pass.
    assert broken(evidence) == ({"proves-little"} if allowed else {"proves-little", "unexcused-failure"})


def test_a_process_that_wakes_may_send_only_the_call_that_it_was_about_to(evidence):
    calls = evidence.runs["turn"].model_calls
    evidence.faults = [Fault("freeze", OTHER, 0.5, 8)]
    calls.append(ModelCall(3, 0, 8.1, OTHER))
    assert check(evidence) == []
    again(calls, serial=4)
    assert broken(evidence) == {"call-repeated"}


def test_a_seed_decides_the_plans():
    assert (plan_runs(1, 9, 9, 30), plan_blows(1, 30)) == (plan_runs(1, 9, 9, 30), plan_blows(1, 30))
    assert plan_blows(1, 30) != plan_blows(2, 30)


def test_the_soak_tells_a_leak_from_warming_up():
    warming = [Sample(100 + min(second, 200) / 5, 20, 30 + second % 25) for second in range(600)]
    leaking = [Sample(100 + second / 30, 20 + second / 30, 30 + second / 10) for second in range(600)]
    assert excesses(by_period(warming)) == []
    assert len(excesses(by_period(leaking))) == 3
