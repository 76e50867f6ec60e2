"""Test an agent against a scripted model, with no API key, Redis or Temporal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from turnkeep.testing.script import (
    Block,
    Break,
    Compaction,
    Events,
    Hold,
    HttpError,
    Pause,
    Reply,
    Text,
    Thinking,
    ToolCall,
)

if TYPE_CHECKING:
    from turnkeep.testing.model import ScriptedModel
    from turnkeep.testing.seen import SeenRequest
    from turnkeep.testing.turns import MemoryRecorder, TurnResult, run_turn, run_turn_async

__all__ = [
    "Block",
    "Break",
    "Compaction",
    "Events",
    "Hold",
    "HttpError",
    "MemoryRecorder",
    "Pause",
    "Reply",
    "ScriptedModel",
    "SeenRequest",
    "Text",
    "Thinking",
    "ToolCall",
    "TurnResult",
    "run_turn",
    "run_turn_async",
]

# Imported on first use, because they bring in the SDK and an HTTP server.
_HOMES = {
    "ScriptedModel": "model",
    "SeenRequest": "seen",
    "MemoryRecorder": "turns",
    "TurnResult": "turns",
    "run_turn": "turns",
    "run_turn_async": "turns",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
