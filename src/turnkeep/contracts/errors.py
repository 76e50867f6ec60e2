"""Errors. A developer's mistake, a refused request and a run that moved on are different things."""

from turnkeep.contracts.jsonio import Json


class TurnkeepError(Exception):
    """The root of every error that Turnkeep raises."""


class SetupError(TurnkeepError):
    """A mistake in an app or its settings. The message names the cause and the fix."""


class Refusal(TurnkeepError):
    """A request is turned down. The gateway maps `code` to an HTTP status, and the caller reads `message`."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        details: Json | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retryable = retryable or retry_after is not None
        self.retry_after = retry_after
        self.details = details or {}


def start_failed() -> Refusal:
    return Refusal("start_failed", "The run could not be started. Send the same request again.", retry_after=1)


class StoreUnavailable(TurnkeepError):
    """Redis did not answer, or cannot take writes. The command may or may not have run."""


class FenceLost(TurnkeepError):
    """This process no longer owns the run, and can record nothing more."""


class StateLost(FenceLost):
    """Redis no longer has something that it acknowledged."""
