import asyncio
import socket
import threading
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from turnkeep.agent import Agent, Blocks, Model, ToolContext, ToolError, tool
from turnkeep.contracts.errors import SetupError
from turnkeep.testing import ToolCall, run_turn


def run_calls(tools, *calls, **limits):
    return run_turn(Agent(tools=tools, **limits), "?", [list(calls), "ok"], context={"plan": "pro"}, resources="db")


class Leg(BaseModel):
    day: date


@tool
def book(ctx: ToolContext, legs: list[Leg], schema: Literal["a", "b"] = "a", n: Annotated[int, Field(gt=0)] = 1) -> str:
    """Book a trip.

    Args:
        legs: Where to go.
    """
    return f"{ctx.user_id} {ctx.context['plan']} {ctx.resources} {legs[0].day.year} {schema} {n}"


def test_the_schema_comes_from_hints_and_docstring_and_hides_the_context():
    schema = book.definition["input_schema"]
    assert book.definition["description"] == "Book a trip."
    assert (list(schema["properties"]), schema["required"]) == (["legs", "schema", "n"], ["legs"])
    assert schema["properties"]["legs"]["description"] == "Where to go."


def test_a_tool_gets_parsed_arguments_and_the_client_sees_none_of_them():
    result = run_calls([book], ToolCall("book", {"legs": [{"day": "2030-01-02"}], "n": "2"}, id="t"))
    assert result.tool_results == ["test-user pro db 2030 a 2"]
    assert result.events("tool_call") == [{"id": "t", "name": "book"}]
    assert result.events("tool_result") == [{"id": "t", "name": "book", "is_error": False}]


@pytest.mark.parametrize("given", [{}, {"legs": [], "n": 0}, {"legs": [], "ctx": {}}, '{"legs": []', "[1]"])
def test_invalid_arguments_go_back_to_the_model(given):
    result = run_calls([book], ToolCall("book", given))
    assert result.tool_results[0].startswith("Invalid arguments")
    assert result.events("tool_result")[0]["is_error"]


@pytest.mark.parametrize("error", [ValueError, TimeoutError, StopIteration, SystemExit, asyncio.CancelledError])
def test_an_exception_reaches_neither_model_nor_client_nor_log(error, capsys):
    @tool(show=True)
    def broken() -> str:
        raise error("hunter2")

    result = run_calls([broken], ToolCall("broken"))
    assert (result.text, result.events("tool_result")[0]["is_error"]) == ("ok", True)
    assert "hunter2" not in f"{result.frames} {result.messages} {capsys.readouterr()}"


def test_a_tool_error_is_read_by_the_model():
    @tool
    def picky() -> str:
        raise ToolError("No such ticker.")

    assert run_calls([picky], ToolCall("picky")).tool_results == ["No such ticker."]


@pytest.mark.parametrize(("repeatable", "runs"), [(True, 2), (False, 1)])
def test_a_call_that_timed_out_runs_again_only_if_repeatable(repeatable, runs):
    started = []

    @tool(timeout=0.05, repeatable=repeatable)
    async def slow() -> str:
        started.append(1)
        await asyncio.Event().wait()

    result = run_turn(Agent(tools=[slow]), "?", [ToolCall("slow"), ToolCall("slow"), "ok"])
    assert "timed out" in result.tool_results[0]
    assert len(started) == runs


def test_a_hundred_blocking_tools_run_at_once():
    barrier = threading.Barrier(100, timeout=60)

    @tool
    def meet() -> int:
        return barrier.wait()

    assert sorted(map(int, run_calls([meet], *[ToolCall("meet")] * 100).tool_results)) == list(range(100))


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 100}}


@pytest.mark.parametrize(
    ("value", "told"),
    [
        (Leg(day=date(2030, 1, 2)), '{"day":"2030-01-02"}'),
        ({1: float("nan")}, '{"1":null}'),
        ("", "(no output)"),
        (Blocks([IMAGE]), [IMAGE]),
        ("x" * 50, "x" * 30 + "\n\n[Cut short: these are the first 30 of 50 characters. Ask for less.]"),
        (b"\xff", "The tool ran to its end, but its result cannot be written as JSON."),
    ],
)
def test_what_a_tool_returns_is_made_fit_for_the_model(value, told):
    give = tool(name="give")(lambda: value)
    assert run_calls([give], ToolCall("give"), max_tool_result_chars=30).tool_results == [told]


def untyped(city): ...
def starred(*cities: str): ...
def opaque(connection: socket.socket): ...
def unresolved(city: "Nowhere"): ...  # noqa: F821
def generator():
    yield


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: tool(untyped), "`city: str`"),
        (lambda: tool(starred), "named parameter"),
        (lambda: tool(opaque), "ctx.resources"),
        (lambda: tool(unresolved), "Nowhere"),
        (lambda: tool(generator), "ctx.emit"),
        (lambda: tool("search"), "keywords"),
        (lambda: tool(lambda: 1), "name="),
        (lambda: tool(name="slow", timeout=3601)(lambda: 1), "at most 3600"),
        (lambda: Agent(tools=[untyped]), "Put @tool above"),
        (lambda: Agent(tools=book), "must be a list"),
        (lambda: Agent(tools=[book, book]), "Two tools are named 'book'"),
        (lambda: Agent(tools=[{"type": "web_search_20250305"}]), "server_tools="),
        (lambda: Agent(model=[]), "Name one"),
        (lambda: Agent(max_steps=0), "at least 1"),
        (lambda: Agent(effort="huge"), "xhigh"),
        (lambda: Agent(params={"system": "x"}), "system="),
        (lambda: Agent(components=[dict]), "BaseModel"),
        (lambda: Model("claude-sonnet-5-6", "aws"), "bedrock"),
    ],
)
def test_a_mistake_is_named_with_its_fix(mistake, fix):
    with pytest.raises(SetupError) as raised:
        mistake()
    assert fix in str(raised.value)
