"""Which path a request takes, and why."""

from dataclasses import dataclass
from typing import Literal

CHAT = "chat"

Environment = Literal["production", "preview", "staging", "development"]
Path = Literal["workflow", "inline"]
Source = Literal["fail-closed", "redis-override", "non-prod-default", "posthog", "env-default", "resolution-error"]


@dataclass(frozen=True, slots=True)
class Decision:
    path: Path
    source: Source
