"""The slices that this process is running."""

import asyncio
from collections.abc import Mapping

from turnkeep.contracts.runs import Ticket
from turnkeep.contracts.tasks import Tasks
from turnkeep.contracts.workflows import Progress
from turnkeep.runs.arrivals import Arrivals
from turnkeep.runs.slice import Services, Slice
from turnkeep.runs.surface import Surface


class Runner:
    def __init__(self, services: Services, surfaces: Mapping[str, Surface], work: Tasks, max_runs: int) -> None:
        self.arrivals = Arrivals(services.models, services.store.relay)
        self.draining = False
        self._services = services
        self._surfaces = surfaces
        self._work = work
        self._max_runs = max_runs
        self._running: dict[str, tuple[Slice, asyncio.Task[Progress]]] = {}

    @property
    def is_full(self) -> bool:
        return len(self._running) + len(self.arrivals) >= self._max_runs

    def advance(
        self, ticket: Ticket, frames_seen: int = 0, workflow_run_id: str | None = None
    ) -> asyncio.Task[Progress]:
        """Run one slice, or join the one that is already running here.

        The slice is a task of its own, because only a lost fence or a drain may stop it, and never its caller.
        """
        if running := self._running.get(ticket.token):
            return running[1]
        movable = workflow_run_id is not None
        piece = Slice(
            self._services,
            self._surfaces[ticket.ref.surface],
            ticket,
            frames_seen,
            workflow_run_id,
            must_move=lambda: movable and self.draining,
            arrival=self.arrivals.collect(ticket),
        )
        task = self._work.spawn(self._run(piece))
        self._running[ticket.token] = piece, task
        return task

    async def _run(self, piece: Slice) -> Progress:
        try:
            return await piece.run()
        finally:
            del self._running[piece.ticket.token]

    def stored_frames(self, ticket: Ticket) -> int:
        running = self._running.get(ticket.token)
        return running[0].stored_frames if running else 0
