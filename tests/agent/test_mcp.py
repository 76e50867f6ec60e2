import sys
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from tests.agent.mcp_shop import server
from turnkeep.agent import Agent, McpServer
from turnkeep.agent.progress import OUTCOME_UNKNOWN
from turnkeep.contracts.errors import SetupError
from turnkeep.testing import ToolCall, run_turn

SHOP = StdioServerParameters(command=sys.executable, args=[str(Path(__file__).with_name("mcp_shop.py"))])
THREE = [{"type": "text", "text": "3"}]


def test_a_servers_tools_are_offered_approved_and_called():
    agent = Agent(mcp_servers=[McpServer(server, only=["add"], prefix="shop_", needs_approval=["add"])])
    script = [[ToolCall("shop_add", {"a": 1, "b": 2}), ToolCall("shop_add", {"a": "x"})], "ok"]
    result = run_turn(agent, "?", script, approve=True)
    assert [each["name"] for each in result.requests[0].body["tools"]] == ["shop_add"]
    assert (len(result.events("approval")), result.tool_results[0]) == (2, THREE)
    assert [each["is_error"] for each in result.events("tool_result")] == [False, True]


def test_a_server_that_dies_leaves_the_outcome_unknown_and_is_started_again():
    result = run_turn(
        Agent(mcp_servers=[McpServer(SHOP)]), "?", [ToolCall("die"), ToolCall("add", {"a": 1, "b": 2}), "ok"]
    )
    assert result.tool_results == [OUTCOME_UNKNOWN, THREE]


@pytest.mark.parametrize(
    ("mcp", "words"),
    [
        (McpServer(server, needs_approval=["ad"]), "needs_approval"),
        (McpServer(StdioServerParameters(command=sys.executable, args=["-c", "pass"])), "URL or command"),
    ],
)
def test_a_bad_server_is_named_at_start_up(mcp, words):
    with pytest.raises(SetupError, match=words):
        run_turn(Agent(mcp_servers=[mcp]), "?", [])
