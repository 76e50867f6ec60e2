"""Background work that repeats for as long as the process runs."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from turnkeep.contracts.errors import StoreUnavailable

Step = Callable[[], Awaitable[object]]

log = structlog.get_logger()


class Chores:
    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[None]] = []
        self._stopped = False

    def every(self, seconds: float, step: Step) -> None:
        self._tasks.append(asyncio.create_task(self._repeat(seconds, step), name=step.__qualname__))

    async def stop(self, *last_steps: Step, timeout: float) -> None:
        """Cancel the chores, then take the last steps in order, for as long as `timeout` allows."""
        self._stopped = True

        async def finish() -> None:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            for step in last_steps:
                await step()

        finishing = asyncio.create_task(finish())
        await asyncio.wait([finishing], timeout=timeout)
        if finishing.cancel() or finishing.exception():
            log.warning("shutdown_cut_short")

    async def _repeat(self, seconds: float, step: Step) -> None:
        failing = False
        while not self._stopped:
            try:
                await step()
                failing = False
            except Exception as error:
                # Once an episode, or an outage would flood the logs.
                if not failing:
                    log.warning(
                        "chore_failed",
                        chore=step.__qualname__,
                        error_class=type(error).__name__,
                        exc_info=not isinstance(error, StoreUnavailable),
                    )
                failing = True
            if not self._stopped:
                await asyncio.sleep(seconds)
