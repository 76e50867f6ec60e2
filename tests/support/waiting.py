"""Wait for a condition instead of sleeping. Both functions return the condition's first true value."""

import asyncio
import inspect
import time


def wait_until(condition, timeout=30, *, interval=0.02, message=None):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        _check(deadline, timeout, message or condition)
        time.sleep(interval)
    return value


async def async_wait_until(condition, timeout=30, *, interval=0.02, message=None):
    """The condition may return a value or an awaitable."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        _check(deadline, timeout, message or condition)
        await asyncio.sleep(interval)


def _check(deadline, timeout, wanted):
    if time.monotonic() > deadline:
        raise AssertionError(f"Still waiting after {timeout} s for: {wanted}")
