"""The words of a script: what `ScriptedModel` says, and how it misbehaves."""

import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


class Text:
    """A text block. One string is sent word by word; several are sent as one delta each.

    A `Pause`, `Hold` or `Break` among them happens in the middle of the block.
    """

    def __init__(self, *deltas: "str | Interruption", citations: Sequence[Mapping[str, Any]] = ()) -> None:
        self.deltas: Sequence[str | Interruption] = deltas
        if len(deltas) == 1 and isinstance(deltas[0], str):
            self.deltas = re.findall(r"\S+\s*|\s+", deltas[0])
        self.citations = citations


@dataclass(frozen=True)
class Thinking:
    """A thinking block, signed over the system prompt, tools and messages before it."""

    text: str = ""


@dataclass(frozen=True)
class ToolCall:
    """`input` may be a string, which is sent as it is: use one for JSON that is broken or cut short."""

    name: str
    input: Mapping[str, Any] | str = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True)
class Compaction:
    summary: str = "A summary of the conversation so far."


@dataclass(frozen=True)
class Block:
    """Any other content block, sent whole."""

    content: Mapping[str, Any]


@dataclass(frozen=True)
class Pause:
    """Silence for a while, or nothing but a ping every `ping_every` seconds."""

    seconds: float
    ping_every: float | None = None


class Hold:
    """Stops the reply here until the test calls `release()`. `reached` is set when a reply gets here."""

    def __init__(self, ping_every: float | None = None) -> None:
        self.ping_every = ping_every
        self.reached = threading.Event()
        self.released = threading.Event()

    def release(self) -> None:
        self.released.set()


@dataclass(frozen=True)
class Break:
    """Ends the reply here: with a reset, a clean end but no `message_stop`, or an error inside the stream."""

    how: Literal["reset", "eof", "overloaded", "rate_limit", "server_error", "invalid_request"] = "reset"


Interruption = Pause | Hold | Break
Part = str | Text | Thinking | ToolCall | Compaction | Block | Interruption


class Reply:
    """One model call's reply. `delay` is the seconds before each delta."""

    def __init__(
        self, *parts: Part, stop_reason: str | None = None, usage: Mapping[str, int] | None = None, delay: float = 0
    ) -> None:
        self.parts = [Text(part) if isinstance(part, str) else part for part in parts]
        self.stop_reason = stop_reason or ("tool_use" if any(isinstance(p, ToolCall) for p in parts) else "end_turn")
        self.usage = {"input_tokens": 10, "output_tokens": 5, **(usage or {})}
        self.delay = delay


@dataclass(frozen=True)
class Events:
    """Stream events to send as they are, such as those of a recording."""

    events: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class HttpError:
    status: int
    message: str = "A scripted error."
    retry_after: float | None = None
    error_code: str | None = None


Scripted = Reply | Events | HttpError | Part | list[Part]
"""A part, or a list of parts, is short for a `Reply` of them."""
