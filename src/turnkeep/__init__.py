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
    from turnkeep.bootstrap.mount import Gateway
    from turnkeep.contracts.frames import Frame
    from turnkeep.gateway.auth import Caller
    from turnkeep.gateway.encoders import Encoder, sse_event

__all__ = [
    "Agent",
    "App",
    "Blocks",
    "Caller",
    "Encoder",
    "FailJob",
    "Frame",
    "Gateway",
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
    "sse_event",
    "tool",
]

_OUTSIDE_APP = {
    "Caller": "gateway.auth",
    "Encoder": "gateway.encoders",
    "Frame": "contracts.frames",
    "Gateway": "bootstrap.mount",
    "sse_event": "gateway.encoders",
}


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"turnkeep.{_OUTSIDE_APP.get(name, 'app')}"), name)
    raise AttributeError(f"module 'turnkeep' has no attribute {name!r}")
