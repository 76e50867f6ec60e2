import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel, Field

from tests.agent.driver import by_step, staged, user
from tests.support import async_wait_until
from turnkeep.agent import Agent, begin_early, calling, tool, tool_results
from turnkeep.contracts.usage import Usage
from turnkeep.testing import (
    Block,
    Compaction,
    Events,
    Hold,
    HttpError,
    Reply,
    Text,
    Thinking,
    ToolCall,
    run_turn,
)


@tool(repeatable=True, show=True)
async def quote(symbol: str) -> float:
    return 1.5


class Alert(BaseModel):
    send_alert: bool = Field(alias="sendAlert")
    confidence: float = Field(ge=0, le=1)


QUOTE = ToolCall("quote", {"symbol": "A"})
GOOD = '{"sendAlert": true, "confidence": 0.5}'
TOKENS = Usage(10, 5).to_json()


def test_a_tool_turn_has_these_frames():
    result = run_turn(Agent(tools=[quote]), "Price?", [[Thinking("Hm"), "Let me", QUOTE], "1.5"])
    assert [(frame.event, frame.data) for frame in result.frames[1:]] == [
        ("step", {"index": 0}),
        ("thinking", {"delta": "Hm"}),
        ("text", {"delta": "Let "}),
        ("text", {"delta": "me"}),
        ("tool_call", {"id": "toolu_1_2", "name": "quote", "input": {"symbol": "A"}}),
        ("usage", TOKENS),
        ("tool_result", {"id": "toolu_1_2", "name": "quote", "is_error": False, "output": 1.5}),
        ("step", {"index": 1}),
        ("text", {"delta": "\n\n"}),
        ("text", {"delta": "1.5"}),
        ("usage", TOKENS),
    ]
    assert (result.text, result.stop_reason) == ("Let me\n\n1.5", "end_turn")


def test_usage_is_summed_with_cache_reads_and_writes():
    usage = {"cache_read_input_tokens": 100, "cache_creation_input_tokens": 7}
    result = run_turn(Agent(tools=[quote]), "?", [Reply(QUOTE, usage=usage), Reply("ok", usage=usage)])
    assert result.usage == Usage(20, 10, 200, 14)


@pytest.mark.parametrize(("limit", "reason"), [({"max_steps": 2}, "max_steps"), ({"token_budget": 20}, "token_budget")])
def test_a_limit_ends_the_turn_with_valid_history(limit, reason):
    result = run_turn(Agent(tools=[quote], **limit), "?", lambda request: QUOTE)
    assert (result.status, result.stop_reason, len(result.requests)) == ("completed", reason, 2)
    assert result.tool_results == ["1.5", "This tool call was not run."]
    assert run_turn(Agent(tools=[quote]), [user("?"), *result.messages, user("more")], ["ok"]).text == "ok"


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", "model_context_window_exceeded", "end_turn", "unheard_of"])
def test_tools_run_only_when_the_model_stopped_for_them(reason):
    reply = Reply("So", QUOTE, ToolCall("quote", '{"symbol": "B", "sha'), stop_reason=reason)
    result = run_turn(Agent(tools=[quote]), "?", [reply])
    assert (result.status, result.stop_reason, result.events("tool_call")) == ("completed", reason, [])
    assert result.tool_results == ["This tool call was not run."] * 2


def test_output_that_broke_its_schema_is_taken_back():
    result = run_turn(Agent(tools=[quote]), "?", [Reply("bad", QUOTE, stop_reason="schema_enforcement_failed")])
    assert (result.text, result.messages, result.events("text")) == ("", [], [])


def test_a_paused_turn_goes_on_with_its_blocks_unchanged():
    blocks = [
        {"type": "redacted_thinking", "data": "x"},
        {"type": "hologram", "depth": [3]},
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "q"}},
    ]
    found = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}
    result = run_turn(Agent(), "?", [Reply(*map(Block, blocks), stop_reason="pause_turn"), [Block(found), "Done"]])
    assert result.requests[1].messages[-1] == {"role": "assistant", "content": blocks}
    assert result.events("tool_result") == [{"id": "srv_1", "name": "web_search", "is_error": False}]


def test_a_server_tool_call_that_never_got_its_result_stays_out_of_history():
    call = Block({"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}})
    result = run_turn(Agent(max_steps=1), "?", [Reply("Searching", call, stop_reason="pause_turn")])
    assert result.messages == [{"role": "assistant", "content": [{"type": "text", "text": "Searching"}]}]


def test_compaction_is_announced_and_sent_back():
    result = run_turn(Agent(compaction=60_000), "?", [Reply(Compaction("Gist"), stop_reason="compaction"), "ok"])
    assert len(result.events("compaction")) == 1
    assert result.requests[0].body["context_management"]["edits"][0]["trigger"]["value"] == 60_000
    assert result.requests[1].messages[-1]["content"] == [
        {"type": "compaction", "content": "Gist", "encrypted_content": "sealed"}
    ]


def test_calls_before_a_server_side_fallback_are_void():
    handover = Block({"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}})
    result = run_turn(Agent(tools=[quote]), "?", [[QUOTE, handover, ToolCall("quote", {"symbol": "B"})], "ok"])
    assert result.tool_calls == [("quote", {"symbol": "B"})]
    assert result.events("model_change") == [{"model": "b", "provider": "anthropic", "reason": "refusal"}]


def test_a_block_marked_incomplete_is_left_out():
    call = {"type": "tool_use", "id": "t", "name": "quote", "input": {}}
    events = [
        {"type": "message_start", "message": {}},
        {"type": "content_block_start", "index": 0, "content_block": call},
        {"type": "content_block_stop", "index": 0, "incomplete": True},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop"},
    ]
    result = run_turn(Agent(tools=[quote]), "?", [Events(events)])
    assert (result.status, result.messages) == ("completed", [])


def test_citations_count_utf16_units_across_steps():
    source = {"type": "char_location", "cited_text": "x"}
    script = [["😀😀", QUOTE], [Text("first 🎉", citations=[source]), " and ", Text("second", citations=[source])]]
    result = run_turn(Agent(tools=[quote]), "?", script)
    units = result.text.encode("utf-16-le")
    cited = [units[2 * each["start"] : 2 * each["end"]].decode("utf-16-le") for each in result.events("citation")]
    assert cited == ["first 🎉", "second"]


@pytest.mark.parametrize("model", ["claude-sonnet-5-6", "bedrock:claude-sonnet-5-6"])
def test_any_unicode_survives_and_half_an_emoji_breaks_nothing(model):
    @tool(show=True)
    def echo(text: str) -> dict:
        return {"\ud83d": text + "\ud83d"}

    script = [ToolCall("echo", {"text": "a\udc00"}), Text("a\u2028b", "\ud83d", "\ude00", "\ude00!")]
    result = run_turn(Agent(tools=[echo], model=model), "half \ud83d", script)
    assert result.text == "a\u2028b😀\ufffd!"
    assert result.events("tool_result")[0]["output"] == {"\ufffd": "a\ufffd\ufffd"}


def test_structured_output_gets_one_repair():
    result = run_turn(Agent(effort="low"), "?", ['{"sendAlert": true, "confidence": 7}', GOOD], output=Alert)
    assert result.output == json.loads(GOOD)
    assert "confidence" in result.requests[1].user_text
    assert result.requests[0].body["output_config"].keys() == {"effort", "format"}


@pytest.mark.parametrize(
    ("reply", "code", "calls"),
    [
        ("nonsense", "invalid_output", 2),
        (Reply(stop_reason="schema_enforcement_failed"), "invalid_output", 2),
        (Reply(GOOD, stop_reason="max_tokens"), "token_limit", 1),
        (Reply(stop_reason="refusal"), "refusal", 1),
    ],
)
def test_a_job_without_a_valid_answer_fails_for_good(reply, code, calls):
    result = run_turn(Agent(), "?", lambda request: reply, output=Alert)
    assert (result.failure.code, result.failure.retryable, len(result.requests)) == (code, False, calls)


def test_a_free_form_mapping_is_not_forced_to_be_empty():
    class Counts(BaseModel):
        counts: dict[str, int]

    result = run_turn(Agent(), "?", ['```json\n{"counts": {"a": 1}}\n```'], output=Counts)
    assert result.output == {"counts": {"a": 1}}
    assert "output_config" not in result.requests[0].body
    assert '"counts"' in result.requests[0].system


async def test_a_head_start_changes_no_frame_and_makes_no_extra_call():
    hold = Hold()
    async with staged(lambda request: Text("a", hold, "b")) as stage:
        early, plain = stage.run(Agent()), stage.run(Agent())
        head_start = begin_early(early.turn, stage.models)
        await async_wait_until(hold.reached.is_set)
        hold.release()
        await early.slice(head_start=head_start)
        head_start.discard()
        await plain.slice()
    assert (early.recorder.encoded, early.text) == (plain.recorder.encoded, "ab")
    assert len(stage.requests) == 2


async def test_a_discarded_head_start_closes_its_connection():
    hold = Hold()
    async with staged([hold, "fresh"]) as stage:
        run = stage.run(Agent())
        head_start = begin_early(run.turn, stage.models)
        await async_wait_until(hold.reached.is_set)
        head_start.discard()
        await async_wait_until(stage.requests[0].closed.is_set)
        assert (await run.slice(head_start=head_start)).transcript.text == "fresh"


async def test_a_failed_head_start_is_a_failed_first_attempt():
    async with staged([HttpError(529), "ok"]) as stage:
        run = stage.run(Agent())
        outcome = await run.slice(head_start=begin_early(run.turn, stage.models))
        assert (outcome.transcript.text, outcome.transcript.retries) == ("ok", 1)
        acting = stage.run(Agent(server_tools=[{"type": "web_search_20250305", "name": "web_search"}]))
        assert begin_early(acting.turn, stage.models) is None


async def test_spans_hold_no_text(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for module in (calling, tool_results):
        monkeypatch.setattr(module, "tracer", provider.get_tracer("test"))
    async with staged(by_step(ToolCall("quote", {"symbol": "secret"}), "secret")) as stage:
        await stage.run(Agent(tools=[quote]), "secret").finish()
    spans = exporter.get_finished_spans()
    assert [span.name.split()[0] for span in spans] == ["chat", "execute_tool", "chat"]
    assert not any("secret" in span.to_json() for span in spans)
