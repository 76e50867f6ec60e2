"""The values that the override key and the deploy-time default can hold."""

import hashlib
import re
from dataclasses import dataclass

from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.errors import Refusal

_WORDS = {
    **dict.fromkeys(("off", "false", "no", "disabled", "inline"), "0"),
    **dict.fromkeys(("on", "true", "yes", "enabled", "workflow"), "100"),
}
_PERCENTAGE = re.compile(r"(\d{1,3}(?:\.\d*)?|\.\d+)\s*%?", re.ASCII)


def flag_key(surface: str) -> str:
    """The surface's flag in PostHog, which also seeds its buckets."""
    return "chat-workflow-transport" if surface == CHAT else f"{surface}-workflow-dispatch"


def bucket(surface: str, user_id: str) -> float:
    """The smallest percentage that includes the user. The hash is PostHog's, so both pick the same people."""
    digest = hashlib.sha1(f"{flag_key(surface)}.{user_id}".encode(errors="replace"), usedforsecurity=False)
    return 100 * int(digest.hexdigest()[:15], 16) / (16**15 - 1)


@dataclass(frozen=True, slots=True)
class Rule:
    """Who takes the workflow path."""

    percentage: float
    internal: bool

    @classmethod
    def parse(cls, typed: str) -> "Rule | None":
        """None when the text is nonsense."""
        text = typed.strip().strip("'\"").strip().lower()
        if text == "internal":
            return cls(0, internal=True)
        match = _PERCENTAGE.fullmatch(_WORDS.get(text, text))
        if match is None or (percentage := round(float(match[1]), 4)) > 100:
            return None
        return cls(percentage, internal=percentage > 0)

    @classmethod
    def require(cls, typed: str) -> "Rule":
        if (rule := cls.parse(typed)) is None:
            raise Refusal("invalid_request", f"{typed[:40]!r} is not off, internal or a percentage from 0 to 100.")
        return rule

    def admits(self, surface: str, user_id: str, *, is_internal: bool) -> bool:
        if self.percentage == 100 or (is_internal and self.internal):
            return True
        return self.percentage > 0 and bucket(surface, user_id) <= self.percentage

    def __str__(self) -> str:
        if self.percentage:
            return f"{self.percentage:.4f}".rstrip("0").rstrip(".")
        return "internal" if self.internal else "off"


OFF = Rule(0, internal=False)
EVERYONE = Rule(100, internal=True)
