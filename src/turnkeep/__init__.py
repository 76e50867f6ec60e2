"""Durable Claude agents.

Names load on first use: Temporal's sandbox runs this file for every workflow, and the command line must start fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turnkeep.app import (
        Agent,
        App,
        Blocks,
        FailJob,
        JobCall,
        McpServer,
        Model,
        Reject,
        SkipJob,
        ToolContext,
        ToolError,
        TurnPlan,
        TurnRecord,
        TurnRequest,
        tool,
    )

__all__ = [
    "Agent",
    "App",
    "Blocks",
    "FailJob",
    "JobCall",
    "McpServer",
    "Model",
    "Reject",
    "SkipJob",
    "ToolContext",
    "ToolError",
    "TurnPlan",
    "TurnRecord",
    "TurnRequest",
    "tool",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("turnkeep.app"), name)
    raise AttributeError(f"module 'turnkeep' has no attribute {name!r}")
