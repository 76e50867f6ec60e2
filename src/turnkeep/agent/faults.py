"""The one classifier of broken model calls, and the memory of which models are down."""

import random
import re
import time
from collections.abc import Callable
from typing import Literal

from turnkeep.contracts.errors import TurnkeepError
from turnkeep.contracts.outcomes import Failure

Reason = Literal[
    "overloaded",
    "server_error",
    "connection",
    "stall",
    "broken_stream",
    "rate_limit",
    "spend_limit",
    "credentials",
    "not_found",
    "too_large",
    "signature",
    "invalid_request",
]
Action = Literal["retry", "switch", "fail"]

MAX_WAIT_SECONDS = 10.0

_PASSING = {"overloaded", "server_error", "connection", "stall", "broken_stream", "rate_limit"}
_OF_THE_REQUEST = {"too_large", "signature", "invalid_request"}

# An error inside a 200 stream has only a name: Anthropic's, or Bedrock's.
_STATUS_OF_ERROR = {
    "invalid_request_error": 400,
    "validationexception": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "accessdeniedexception": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "throttlingexception": 429,
    "overloaded_error": 529,
    "serviceunavailableexception": 529,
}
_REASON_OF_STATUS: dict[int, Reason] = {
    401: "credentials",
    402: "spend_limit",
    403: "credentials",
    404: "not_found",
    408: "server_error",
    409: "server_error",
    413: "too_large",
    424: "server_error",
    429: "rate_limit",
    529: "overloaded",
}
_FAILURES = {
    "rate_limit": Failure("model_rate_limited", "The model's rate limit was reached. Try again shortly.", True),
    "spend_limit": Failure("model_spend_limit", "The model account has reached its spending limit."),
    "credentials": Failure("model_credentials", "The model provider's credentials are missing or were refused."),
    "not_found": Failure("model_not_found", "The provider does not know this model."),
    "too_large": Failure("context_too_long", "The conversation is too long for the model."),
}
_UNAVAILABLE = Failure("model_unavailable", "The model is unavailable. Try again shortly.", True)
_FIELD_PATH = re.compile(r"[a-z_]+(\.\w+)*(?=:)", re.ASCII)


class Fault(TurnkeepError):
    """A model call broke. It keeps none of the provider's wording, which can quote the conversation."""

    def __init__(self, reason: Reason, *, retry_after: float | None = None, detail: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.retry_after = retry_after
        self.detail = detail
        self.field: str | None = None

    @classmethod
    def of_status(cls, status: int, message: str, *, code: str = "", retry_after: float | None = None) -> "Fault":
        reason = _REASON_OF_STATUS.get(status, "server_error" if status >= 500 else "invalid_request")
        words = message.lower()
        if "spend_limit" in code or (status == 400 and "credit balance" in words):
            reason = "spend_limit"
        elif status == 400 and ("signature" in words + code or ("thinking" in words and "block" in words)):
            reason = "signature"
        elif status == 400 and "too long" in words:
            reason = "too_large"
        fault = cls(reason, retry_after=retry_after, detail=f"{status} {code}".strip())
        if path := _FIELD_PATH.match(message[:200]):
            fault.field = path[0]
        return fault

    @classmethod
    def of_stream_error(cls, name: str, message: str, code: str = "") -> "Fault":
        return cls.of_status(_STATUS_OF_ERROR.get(name.lower(), 500), message, code=code)

    @property
    def passing(self) -> bool:
        return self.reason in _PASSING

    @property
    def failure(self) -> Failure:
        if self.reason in _FAILURES:
            return _FAILURES[self.reason]
        if self.passing:
            return _UNAVAILABLE
        where = f" at {self.field}" if self.field else ""
        return Failure("model_rejected", f"The model provider rejected the request{where}.")

    def action(self, *, can_retry: bool, can_switch: bool) -> Action:
        if self.reason in _OF_THE_REQUEST:
            return "fail"
        if self.passing and can_retry and not (self.reason == "rate_limit" and can_switch):
            return "retry"
        return "switch" if can_switch else "fail"

    def wait_seconds(self, retries_made: int) -> float:
        if self.retry_after is not None:
            return min(max(self.retry_after, 0) * random.uniform(1, 1.2), MAX_WAIT_SECONDS)
        return min(0.5 * 2.0**retries_made, MAX_WAIT_SECONDS) * random.uniform(0.5, 1)


class Outages:
    """Models that turns pass over for a while, so that each does not pay to learn the same thing."""

    def __init__(self, seconds: float = 30, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds
        self._clock = clock
        self._down: dict[str, tuple[float, Reason]] = {}

    def mark_down(self, key: str, reason: Reason) -> None:
        self._down[key] = (self._clock() + self._seconds, reason)

    def mark_up(self, key: str) -> None:
        self._down.pop(key, None)

    def why_down(self, key: str) -> Reason | None:
        down = self._down.get(key)
        return down[1] if down and down[0] > self._clock() else None
