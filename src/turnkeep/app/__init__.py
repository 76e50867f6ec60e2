"""What an app declares. Nothing here runs anything."""

from turnkeep.agent import Agent, Blocks, McpServer, Model, Tool, ToolContext, ToolError, tool
from turnkeep.app.application import App
from turnkeep.app.hooks import Reject, TurnPlan, TurnRecord, TurnRequest
from turnkeep.app.jobs import FailJob, Job, JobCall, SkipJob

__all__ = [
    "Agent",
    "App",
    "Blocks",
    "FailJob",
    "Job",
    "JobCall",
    "McpServer",
    "Model",
    "Reject",
    "SkipJob",
    "Tool",
    "ToolContext",
    "ToolError",
    "TurnPlan",
    "TurnRecord",
    "TurnRequest",
    "tool",
]
