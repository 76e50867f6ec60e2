"""A few real turns, which cost a few cents. `make test-live` runs them."""

import os

import pytest
from pydantic import BaseModel

from tests.agent.driver import Run, user
from turnkeep.agent import Agent, tool
from turnkeep.providers import open_models

pytestmark = pytest.mark.skipif(
    os.environ.get("TURNKEEP_LIVE") != "1" or not os.environ.get("ANTHROPIC_API_KEY"),
    reason="needs TURNKEEP_LIVE=1 and ANTHROPIC_API_KEY",
)


@tool(repeatable=True)
def locker_code(locker: int) -> str:
    """The code that opens a locker."""
    return "7391"


@pytest.fixture
async def models():
    async with open_models() as models:
        yield models


async def completed(run):
    outcome = await run.finish(yielding=True)
    assert outcome.status == "completed", outcome.failure
    assert not {"signature", "invalid_request"} & {notice.error_class for notice in run.notices}
    return outcome


async def test_a_tool_turn_with_thinking_survives_a_change_of_prompt(models):
    question = user("What opens locker 4?")
    first = await completed(Run(models, Agent("Be brief.", tools=[locker_code], thinking=True), [question]))
    assert "7391" in first.transcript.text
    messages = [question, *first.transcript.messages, user("Say the code again.")]
    bindings = [(at, first.transcript.binding) for at, each in enumerate(messages) if each["role"] == "assistant"]
    changed = Agent("Be very brief.", tools=[locker_code], thinking=True)
    assert "7391" in (await completed(Run(models, changed, messages, bindings=bindings))).transcript.text


async def test_structured_output(models):
    class Sum(BaseModel):
        total: int

    assert (await completed(Run(models, Agent(), "What is 19 + 23?", output=Sum))).output == {"total": 42}


async def test_a_document_is_cited(models):
    source = {"type": "text", "media_type": "text/plain", "data": "The ferry leaves at 9:40."}
    document = {"type": "document", "source": source, "citations": {"enabled": True}}
    run = Run(models, Agent(), [user([document, {"type": "text", "text": "When does the ferry leave? Cite it."}])])
    await completed(run)
    assert "9:40" in run.events("citation")[0]["source"]["cited_text"]


async def test_a_long_prompt_is_read_from_the_cache(models):
    agent = Agent("Be brief.\n" + "\n".join(f"Shelf {number} holds box {number * 7}." for number in range(700)))
    await completed(Run(models, agent, "What is on shelf 3?"))
    assert (await completed(Run(models, agent, "What is on shelf 5?"))).transcript.usage.cache_read_input_tokens > 0
