"""The one loop behind every surface and both paths, with its tools and its fallback chain."""

from turnkeep.agent.calling import HeadStart, begin_early
from turnkeep.agent.definition import Agent
from turnkeep.agent.history import with_turn_note, without_turn_note
from turnkeep.agent.loop import run_slice
from turnkeep.agent.mcp_servers import McpServer, open_agents
from turnkeep.agent.models import Model, Models
from turnkeep.agent.progress import transcript_of
from turnkeep.agent.tools import Blocks, Tool, ToolContext, ToolError, tool
from turnkeep.agent.turn import CallBroke, Notice, Turn, UiRejected

__all__ = [
    "Agent",
    "Blocks",
    "CallBroke",
    "HeadStart",
    "McpServer",
    "Model",
    "Models",
    "Notice",
    "Tool",
    "ToolContext",
    "ToolError",
    "Turn",
    "UiRejected",
    "begin_early",
    "open_agents",
    "run_slice",
    "tool",
    "transcript_of",
    "with_turn_note",
    "without_turn_note",
]
