"""A request that the stand-in model received."""

import threading
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from turnkeep.contracts.jsonio import Json, Message


def as_blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


@dataclass(eq=False)
class SeenRequest:
    provider: str
    model: str
    headers: dict[str, str] = field(repr=False)
    """Names are in lower case."""
    body: Json
    rejection: str | None = None
    """Why the request got a 400, if it broke one of the API's rules."""
    closed: threading.Event = field(default_factory=threading.Event, repr=False)
    """Set if the client closed the connection before the reply had ended."""
    closed_at: float | None = None
    """When it did, by `time.monotonic()`."""

    @property
    def messages(self) -> list[Message]:
        return list(self.body["messages"])

    @property
    def system(self) -> str:
        return "".join(block["text"] for block in as_blocks(self.body.get("system")))

    @property
    def user_text(self) -> str:
        """What the user last wrote."""
        for message in reversed(self.messages):
            texts = [block["text"] for block in as_blocks(message["content"]) if block["type"] == "text"]
            if texts and message["role"] == "user":
                return "\n".join(texts)
        return ""

    @property
    def tool_results(self) -> list[Json]:
        """The results that this request brings. Empty when the user has written since."""
        latest = takewhile(lambda message: message["role"] == "user", reversed(self.messages))
        blocks = [block for message in reversed(list(latest)) for block in as_blocks(message["content"])]
        return blocks if all(block["type"] == "tool_result" for block in blocks) else []
