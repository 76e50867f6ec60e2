from itertools import groupby, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from turnkeep.agent import Agent, UiRejected
from turnkeep.agent.answer import Answer
from turnkeep.testing import MemoryRecorder, run_turn


class StockCard(BaseModel):
    symbol: str
    price: float


AGENT = Agent(components=[StockCard])
CARD = '```ui-stock-card\n{"symbol": "A", "price": 1}\n```\n'
UI = {"component": "stock-card", "props": {"symbol": "A", "price": 1.0}}


def shown(*deltas):
    recorder, notices, items = MemoryRecorder(), [], []
    answer = Answer("", AGENT.components, recorder, notices.append)
    for delta in filter(None, deltas):
        answer.write(delta)
    answer.finish()
    for event, run in groupby(recorder.frames, key=lambda frame: frame.event):
        data = [frame.data for frame in run]
        items += ["".join(each["delta"] for each in data)] if event == "text" else data
    return items, notices


def test_a_component_is_taught_validated_and_kept_in_history():
    result = run_turn(AGENT, "?", [f"Here:\n{CARD}Bye"])
    assert (result.text, result.events("ui")) == ("Here:\nBye", [UI])
    assert "ui-stock-card" in result.requests[0].system
    assert CARD in result.messages[0]["content"][0]["text"]


@pytest.mark.parametrize(
    "text",
    [
        "```ui-stock-card\n{symbol: 'A', price: 1,}\n```",
        '```ui-StockCard \r\n{"symbol": "A", "price": 1}\r\n```\r\n',
        '````ui-stock_card\n{"symbol": "A", "price": 1}````',
        '```ui-stock-card\n{"symbol": "A", "price": 1}',
    ],
)
def test_near_misses_are_repaired(text):
    assert shown(text) == ([UI], [])


@pytest.mark.parametrize(
    ("name", "rest", "markdown"),
    [
        ("stock-card", '{"symbol": "<b>", "tags": [1]}\n```', "- **symbol**: \\<b>\n- **tags**:\n  - 1"),
        ("other", '{"a": true}\n```', "- **a**: true"),
        ("stock-card", '{"symbol": "A", "price": 12', '```\n{"symbol": "A", "price": 12\n```'),
        ("stock-card", "[" * 3000 + "\n```", "```\n" + "[" * 3000 + "\n```"),
        ("stock-card", "[{a:'x" * 40 + "\n```", "```\n" + "[{a:'x" * 40 + "\n```"),
    ],
    ids=["invalid", "unknown", "cut short", "deep", "not near valid"],
)
def test_what_does_not_fit_becomes_markdown(name, rest, markdown):
    items, notices = shown(f"```ui-{name}\n{rest}")
    assert ([item.strip() for item in items], notices) == ([markdown], [UiRejected(name)])


@pytest.mark.parametrize("text", [f"````md\n{CARD}````\n", f"~~~\n{CARD}~~~", f"say {CARD}", "`a`\n``", "```ui-x"])
def test_other_backticks_stay_text(text):
    assert shown(text) == ([text], [])


PIECES = [CARD, "```ui-stock-card", "```ui-x\n", "```", "`", "~~~", "\n", "\r", " ", "ui", "-", "{", '"a": 1}', "😀"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join), st.data())
def test_the_result_does_not_depend_on_where_deltas_split(text, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=10)))
    expected = shown(text)
    assert shown(*(text[start:end] for start, end in pairwise([0, *cuts, len(text)]))) == expected
    assert shown(*text) == expected
