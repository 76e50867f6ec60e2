"""Calling an app's own functions, which may block."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any


async def call_app(function: Callable[..., Any], *arguments: Any) -> Any:
    """A plain `def` runs off the event loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    returned = await in_own_thread(function, *arguments)
    # A plain decorator round an async function hides that it is one.
    return await returned if inspect.isawaitable(returned) else returned


async def in_own_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a pool, calls that hang would hold up all others, and then keep the process from exiting."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(function(*arguments))
        except StopIteration:
            # An asyncio future cannot carry this exception, so the caller would wait for ever.
            outcome.set_exception(RuntimeError("the function raised StopIteration"))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], name="turnkeep-app", daemon=True).start()
    return await asyncio.wrap_future(outcome)
