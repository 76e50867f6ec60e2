"""What every activity does around its work."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError

from turnkeep.contracts.errors import StoreUnavailable

log = structlog.get_logger()

HEARTBEAT_SECONDS = 2.5


@contextmanager
def heartbeating(frames: Callable[[], int] = lambda: 0) -> Iterator[None]:
    """Heartbeats carry the frame count, so that a retry can tell when Redis has lost some. Quick work sends none."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        activity.heartbeat(frames())
        timer = loop.call_later(HEARTBEAT_SECONDS, beat)

    timer = loop.call_later(HEARTBEAT_SECONDS, beat)
    try:
        with without_exception_text():
            yield
    finally:
        timer.cancel()


@contextmanager
def without_exception_text() -> Iterator[None]:
    """A failure goes into the workflow's history, and its text could quote what a user wrote."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, StoreUnavailable):
            log.exception("activity_failed", activity=activity.info().activity_type)
        raise ApplicationError("The activity failed. The worker's log has more.", type=type(error).__name__) from None


def frames_at_last_heartbeat() -> int:
    details = activity.info().heartbeat_details
    return int(details[0]) if details else 0
