import asyncio

import pytest

from tests.agent.driver import staged
from turnkeep.agent import Agent, faults, tool
from turnkeep.agent.faults import Fault, Outages
from turnkeep.testing import Break, Events, Hold, HttpError, Pause, Text, ToolCall

DIRECT, BEDROCK = "claude-sonnet-5-6", "bedrock:claude-sonnet-5-6"
BREAKS = {"reset": "connection", "eof": "broken_stream", "overloaded": "overloaded", "server_error": "server_error"}


def providers(stage):
    return [request.provider for request in stage.requests]


@pytest.mark.parametrize("model", [DIRECT, BEDROCK])
@pytest.mark.parametrize(("how", "reason"), [*BREAKS.items(), ("rate_limit", "rate_limit")])
async def test_a_broken_stream_is_rewound_and_made_again(model, how, reason):
    async with staged([Text("wrong", Break(how)), "right"]) as stage:
        run = stage.run(Agent(model=model))
        outcome = await run.finish()
    assert run.text == outcome.transcript.text == "right"
    assert run.events("rewind") == [{"after": 0}]
    assert [(each.attempt, each.terminal, each.error_class) for each in run.notices] == [(1, False, reason)]


@pytest.mark.parametrize(
    ("error", "code", "calls"),
    [
        *[(HttpError(status), "model_unavailable", 3) for status in (408, 500, 503, 529)],
        (HttpError(429, retry_after=86_400), "model_rate_limited", 3),
        (HttpError(429, error_code="enforced_spend_limit_reached"), "model_spend_limit", 1),
        (HttpError(400, "messages.0.content: private words"), "model_rejected", 1),
        (HttpError(400, "prompt is too long: 9 tokens"), "context_too_long", 1),
        (HttpError(401), "model_credentials", 1),
        (HttpError(404), "model_not_found", 1),
        (Events([{"type": "content_block_delta"}]), "model_unavailable", 3),
    ],
)
async def test_only_passing_trouble_is_retried(error, code, calls, capsys):
    async with staged(lambda request: error) as stage:
        run = stage.run(Agent())
        failure = (await run.finish()).failure
    assert (failure.code, failure.retryable, len(stage.requests)) == (code, calls > 1, calls)
    assert (run.names, run.notices[-1].terminal) == (["step"], True)
    assert "private" not in f"{failure} {capsys.readouterr()}"


async def test_silence_is_a_stall():
    async with staged([Text("a", Hold()), "ok"], stall_seconds=1) as stage:
        run = stage.run(Agent())
        await run.finish()
    assert (run.text, [each.error_class for each in run.notices]) == ("ok", ["stall"])


async def test_pings_are_not_a_stall():
    async with staged([[Pause(2.5, ping_every=0.05), "ok"]], stall_seconds=1) as stage:
        run = stage.run(Agent())
        await run.finish()
    assert (run.text, run.notices) == ("ok", [])


async def test_an_overloaded_model_is_left_and_then_skipped_for_a_while():
    now = [0]
    ping = tool(name="ping")(lambda: "pong")

    def script(request):
        if request.provider == "anthropic":
            return HttpError(529)
        return "ok" if request.tool_results else ToolCall("ping")

    agent = Agent(model=[DIRECT, BEDROCK], tools=[ping])
    async with staged(script, outages=Outages(30, lambda: now[0])) as stage:
        first, second, third = (stage.run(agent) for _ in range(3))
        await first.finish(yielding=True)
        assert providers(stage) == ["anthropic"] * 3 + ["bedrock"] * 2
        await second.finish()
        assert providers(stage)[5:] == ["bedrock"] * 2
        now[0] = 31
        await third.finish()
        assert providers(stage)[7] == "anthropic"
    assert first.events("model_change") == [{"model": DIRECT, "provider": "bedrock", "reason": "overloaded"}]
    assert first.recorder.encoded == second.recorder.encoded


async def test_a_rate_limit_goes_to_bedrock_at_once():
    async with staged([HttpError(429, retry_after=60), "ok"]) as stage:
        await stage.run(Agent(model=[DIRECT, "claude-haiku-5-5", BEDROCK])).finish()
    assert providers(stage) == ["anthropic", "bedrock"]


async def test_a_rewind_keeps_the_change_of_model():
    async with staged([HttpError(429), Text("x", Break("eof")), "ok"]) as stage:
        run = stage.run(Agent(model=[DIRECT, BEDROCK]))
        await run.finish()
    assert run.names[1] == "model_change"
    assert run.events("rewind") == [{"after": 1}]


async def test_a_fallback_with_no_credentials_leaves_the_failure_retryable():
    async with staged(lambda request: HttpError(529)) as stage:
        unsigned = {"base_url": stage.model.url, "aws_region": "us-east-1"}
        async with staged([], base_url=stage.model.url, bedrock=unsigned) as other:
            run = other.run(Agent(model=[DIRECT, BEDROCK], max_retries=0))
            assert (await run.finish()).failure.retryable
    assert [each.error_class for each in run.notices] == ["overloaded", "credentials"]


async def test_models_that_are_all_down_are_still_tried():
    async with staged([HttpError(529), HttpError(529), "ok"]) as stage:
        agent = Agent(model=[DIRECT, BEDROCK], max_retries=0)
        await stage.run(agent).finish()
        stage.models.outages.mark_down(agent.chain[1].key, "overloaded")
        assert (await stage.run(agent).finish()).status == "completed"


def test_backoff_grows_with_jitter_and_obeys_retry_after_up_to_a_cap(monkeypatch):
    monkeypatch.setattr(faults, "MAX_WAIT_SECONDS", 10)
    waits = {Fault("overloaded").wait_seconds(2) for _ in range(20)}
    assert len(waits) > 1 and all(1 <= wait <= 2 for wait in waits)
    assert 3 <= Fault("rate_limit", retry_after=3).wait_seconds(0) < 4
    assert Fault("rate_limit", retry_after=86_400).wait_seconds(0) == 10


async def test_turns_do_not_queue_for_connections():
    count, hold = 300, Hold()

    def script(request):
        if len(stage.requests) == count:
            hold.release()
        return [hold, "ok"]

    async with staged(script) as stage:
        outcomes = await asyncio.gather(*(stage.run(Agent()).finish() for _ in range(count)))
    assert {outcome.transcript.text for outcome in outcomes} == {"ok"}
