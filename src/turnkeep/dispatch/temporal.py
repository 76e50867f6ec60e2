"""This process's link to Temporal, which may be down at any time, start-up included."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.contracts.errors import TurnkeepError
from turnkeep.contracts.runs import Ticket
from turnkeep.contracts.workflows import SLOT_SIGNAL
from turnkeep.store.keys import escape

CALL_SECONDS = 2.0
RETRY_SECONDS = 0.5
TASK_TIMEOUT = timedelta(seconds=4)

Queue = Literal["chat", "jobs"]
"""Jobs have a task queue of their own, so that a burst cannot starve chat."""

WorkflowState = Literal["running", "completed", "gone", "unknown"]


class TemporalUnreachable(TurnkeepError):
    """The call failed or timed out. It may still have gone through."""


@dataclass(frozen=True, slots=True)
class Start:
    workflow: str
    queue: Queue
    ticket: Ticket
    input: object
    delay_ms: int = 0
    """How long the workflow sleeps first, which does not count towards the run's duration."""


@dataclass(frozen=True, slots=True)
class StartedWorkflow:
    run_id: str
    runs_here: bool


def task_queue(deployment: str, queue: Queue) -> str:
    return f"turnkeep-{deployment}-{queue}"


def workflow_id(deployment: str, ticket: Ticket) -> str:
    """Each claim has its own, so a start that is tried again can only ever find its own workflow."""
    ref = ticket.ref
    owner = hashlib.sha256(ref.owner.encode()).hexdigest()[:12]
    return f"{deployment}:{ref.surface}:{owner}:{escape(ref.run_id)[:128]}:{ticket.token}"


class Temporal:
    def __init__(self, connect: Callable[[], Awaitable[Client]], deployment: str) -> None:
        self.deployment = deployment
        self._connect = connect
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._failed_at = time.monotonic()
        self.answered_last = False

    def steady_for(self) -> float:
        """Seconds since a call last failed. Workers need a while to come back after an outage too."""
        return time.monotonic() - self._failed_at

    @asynccontextmanager
    async def reach(self, seconds: float = CALL_SECONDS) -> AsyncIterator[Client]:
        """Gives the client for calls that end within `seconds`. Raises `TemporalUnreachable`."""
        try:
            async with asyncio.timeout(seconds):
                yield self._client or await self._connect_once()
        except (RPCError, RuntimeError, TimeoutError) as error:  # a failed connection is a RuntimeError
            self._failed_at, self.answered_last = time.monotonic(), False
            cause = error.status.name.lower() if isinstance(error, RPCError) else type(error).__name__
            raise TemporalUnreachable(cause) from error
        self.answered_last = True

    async def _connect_once(self) -> Client:
        async with self._connecting:
            self._client = self._client or await self._connect()
        return self._client

    async def is_up(self) -> bool:
        with suppress(TemporalUnreachable):
            async with self.reach() as client:
                return await client.service_client.check_health()
        return False

    async def start(self, start: Start, *, eager: bool = False) -> StartedWorkflow:
        """Tries twice, and gives up within five seconds."""
        try:
            return await self._start(start, eager)
        except TemporalUnreachable:
            await asyncio.sleep(RETRY_SECONDS)
            return await self._start(start, eager)

    async def _start(self, start: Start, eager: bool) -> StartedWorkflow:
        async with self.reach() as client:
            try:
                handle = await client.start_workflow(
                    start.workflow,
                    start.input,
                    id=workflow_id(self.deployment, start.ticket),
                    task_queue=task_queue(self.deployment, start.queue),
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    task_timeout=TASK_TIMEOUT,
                    request_eager_start=eager,
                    rpc_timeout=timedelta(seconds=CALL_SECONDS),
                )
            except WorkflowAlreadyStartedError as finished:
                return StartedWorkflow(finished.run_id or "", runs_here=False)
        # The SDK tells this only through a private attribute. Without it, turns merely get no head start.
        return StartedWorkflow(handle.result_run_id or "", getattr(handle, "__temporal_eagerly_started", False))

    async def state(self, ticket: Ticket) -> WorkflowState:
        with suppress(TemporalUnreachable):
            async with self.reach() as client:
                status = None
                with _unless_gone():
                    status = (await client.get_workflow_handle(workflow_id(self.deployment, ticket)).describe()).status
            if status == WorkflowExecutionStatus.RUNNING:
                return "running"
            return "completed" if status == WorkflowExecutionStatus.COMPLETED else "gone"
        return "unknown"

    async def grant_slot(self, ticket: Ticket) -> None:
        with suppress(TemporalUnreachable):
            async with self.reach() as client:
                with _unless_gone():
                    await client.get_workflow_handle(workflow_id(self.deployment, ticket)).signal(SLOT_SIGNAL)


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        # An unknown namespace is also "not found", and says nothing about the workflow.
        if error.status != RPCStatusCode.NOT_FOUND or error.message.lower().startswith("namespace"):
            raise
