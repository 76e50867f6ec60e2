"""Calling a job's own functions."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from turnkeep.app.hooks import call_hook

THREADS = 32

# Not the event loop's own pool, where a burst would queue ahead of chat's hooks.
_threads = ThreadPoolExecutor(THREADS, "job-hook")


async def call_job_hook(hook: Callable[..., Any], *arguments: Any) -> Any:
    if inspect.iscoroutinefunction(hook):
        return await call_hook(hook, *arguments)
    returned = await in_job_thread(hook, *arguments)
    return await returned if inspect.isawaitable(returned) else returned


async def in_job_thread(work: Callable[..., Any], *arguments: Any) -> Any:
    return await asyncio.get_running_loop().run_in_executor(_threads, copy_context().run, work, *arguments)
