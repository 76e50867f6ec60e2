from datetime import date
from typing import Literal

import anthropic
import pytest
from pydantic import BaseModel, Field

from turnkeep.agent import Agent, tool
from turnkeep.contracts.errors import SetupError
from turnkeep.testing import Break, HttpError, ScriptedModel, Text, Thinking, ToolCall, demo, run_turn

HI = {"role": "user", "content": "Hi"}


@pytest.fixture(autouse=True)
def fast_reader(monkeypatch):
    monkeypatch.setattr(demo, "_SECONDS_PER_WORD", 0)


def ask(model, messages, *, bedrock=False, **more):
    if bedrock:
        client = anthropic.AnthropicBedrock(**model.connection["bedrock"], max_retries=0)
    else:
        client = anthropic.Anthropic(base_url=model.url, api_key="x", max_retries=0)
    name = "global.anthropic.claude-sonnet-5-6" if bedrock else "claude-sonnet-5-6"
    with client, client.messages.stream(model=name, max_tokens=9, messages=messages, **more) as stream:
        return stream.get_final_message()


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


@pytest.mark.parametrize("bedrock", [False, True])
def test_the_sdk_reads_its_replies_and_its_faults(bedrock):
    script = [[Thinking("Hm"), "Two words", ToolCall("t", {"a": 1})], HttpError(429), Text("x", Break("rate_limit"))]
    with ScriptedModel(script) as model:
        thinking, text, call = ask(model, [HI], bedrock=bedrock).content
        with pytest.raises(anthropic.RateLimitError):
            ask(model, [HI], bedrock=bedrock)
        with pytest.raises(anthropic.APIStatusError) as raised:
            ask(model, [HI], bedrock=bedrock)
    assert (thinking.thinking, text.text, call.input) == ("Hm", "Two words", {"a": 1})
    assert raised.value.type == ("throttlingException" if bedrock else "rate_limit_error")
    assert not model.requests[0].closed.is_set()


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([HI, assistant({"type": "tool_use", "id": "a", "name": "t", "input": {}}), HI], "tool_result"),
        ([{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]}], "tool_result"),
        ([HI, {"role": "assistant", "content": "Sure,"}], "prefill"),
        ([HI, assistant({"type": "text", "text": ""}), HI], "non-empty"),
        ([HI, assistant(), HI], "not be empty"),
        ([{"role": "user", "content": [{"type": "text", "text": "x", "mine": 1}]}], "extra inputs"),
    ],
)
def test_it_rejects_what_the_api_rejects(messages, words):
    with ScriptedModel(["ok"]) as model, pytest.raises(anthropic.BadRequestError, match=words):
        ask(model, messages)


def test_a_signature_covers_its_block_and_everything_before_it():
    with ScriptedModel(lambda request: [Thinking("Hm"), "ok"]) as model:
        block = ask(model, [HI], system="A").content[0].to_dict()
        ask(model, [HI, assistant(block), HI], system="A")
        for first, thinking, more in [
            (HI, block, {"system": "B"}),
            (HI, block, {"system": "A", "tools": [{"name": "t", "input_schema": {"type": "object"}}]}),
            (HI, block | {"thinking": "Ha"}, {"system": "A"}),
            (HI | {"content": "Ho"}, block, {"system": "A"}),
        ]:
            with pytest.raises(anthropic.BadRequestError, match="signature"):
                ask(model, [first, assistant(thinking), HI], **more)


def test_a_script_that_runs_out_says_so():
    with pytest.raises(SetupError, match="all 0 replies"):
        run_turn(Agent(), "Hi", [])


def test_a_mistake_in_a_script_function_is_raised_in_the_test():
    with pytest.raises(ZeroDivisionError):
        run_turn(Agent(), "Hi", lambda request: 1 / 0)


def test_with_no_script_it_picks_a_tool_and_answers_from_the_result():
    @tool
    def get_weather(city: str) -> str:
        """The forecast."""
        return f"Sunny in {city}"

    @tool
    def place_order(symbol: str, shares: int, side: Literal["sell", "buy"], on: date) -> str:
        """Buy or sell shares."""
        return "placed"

    agent = Agent(tools=[place_order, get_weather], thinking=True)
    weather = run_turn(agent, "What is the weather in New York?")
    assert "stand-in" in weather.text and "Sunny in New York" in weather.text
    assert run_turn(agent, "Buy 12 shares of ACME on 2031-02-03").tool_calls == [
        ("place_order", {"symbol": "ACME", "shares": 12, "side": "buy", "on": "2031-02-03"})
    ]


class Section(BaseModel):
    title: str = Field(min_length=40)
    parts: list["Section"]


class Digest(BaseModel):
    confidence: float = Field(gt=0, lt=1)
    year: int = Field(ge=1900)
    tags: list[str] = Field(min_length=3)
    first: Section | None


class Tally(BaseModel):
    counts: dict[str, int]


@pytest.mark.parametrize("output", [Digest, Tally])
def test_with_no_script_structured_output_fits_its_schema(output):
    result = run_turn(Agent(), "Digest 7 things", output=output)
    assert (result.status, len(result.requests)) == ("completed", 1)


def test_with_no_script_it_shows_a_component_that_the_user_names():
    assert run_turn(Agent(components=[Digest]), "Show a digest").events("ui")[0]["component"] == "digest"
