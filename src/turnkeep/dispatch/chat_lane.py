"""Launching a chat turn, and launching it again once its approvals are answered."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from turnkeep.contracts import endings
from turnkeep.contracts.dispatch import Decision
from turnkeep.contracts.errors import StoreUnavailable
from turnkeep.contracts.runs import RunRecord, Ticket
from turnkeep.contracts.tasks import Tasks
from turnkeep.contracts.workflows import CHAT_WORKFLOW, ChatWorkflowInputV1, Progress
from turnkeep.dispatch.door import Door
from turnkeep.dispatch.temporal import Start, StartedWorkflow, Temporal, TemporalUnreachable
from turnkeep.flags import Resolver
from turnkeep.runs.chat import ChatSurface
from turnkeep.runs.ending import Ender
from turnkeep.runs.runner import Runner
from turnkeep.store.claims import Claim
from turnkeep.store.opened import Store
from turnkeep.store.runs import REVISIT_MS

STARTS_AT_ONCE = 32
HOPS_TO_THE_MODEL = 4
"""Turns of the event loop that let a head start go out first, since the model takes longer than the start."""


@dataclass(slots=True)
class ChatLane:
    surface: ChatSurface
    runner: Runner
    store: Store
    ender: Ender
    resolver: Resolver
    temporal: Temporal
    work: Tasks
    runs_workflows_here: bool
    head_start: bool
    first_check_ms: int = REVISIT_MS
    door: Door = field(default_factory=lambda: Door(STARTS_AT_ONCE))
    last_start_ran_here: bool = False

    def workflow_start(self, claim: Claim, decision: Decision) -> Start:
        return _start(claim.ticket, context=claim.input["context"])

    async def start_workflow(self, record: RunRecord, claim: Claim, start: Start) -> StartedWorkflow:
        if not self.runs_workflows_here:
            return await self.temporal.start(start)
        # A head start is wasted if the turn runs elsewhere or not at all, so it waits for evidence against both.
        self._expect(record, claim, head_start=self.head_start and self.last_start_ran_here)
        ran_here = False
        try:
            for _ in range(HOPS_TO_THE_MODEL):
                await asyncio.sleep(0)
            started = await self.temporal.start(start, eager=True)
            ran_here = started.runs_here
            return started
        finally:
            self.last_start_ran_here = ran_here
            if not ran_here:
                self.runner.arrivals.forget(record.ticket)

    def start_inline(self, record: RunRecord, claim: Claim) -> asyncio.Task[None]:
        self._expect(record, claim, head_start=self.head_start)
        return self.work.spawn(self._run_inline(record.ticket))

    def _expect(self, record: RunRecord, claim: Claim, *, head_start: bool) -> None:
        self.runner.arrivals.expect(
            record.ticket, lambda: self.surface.turn(record, claim.input), head_start=head_start
        )

    async def _run_inline(self, ticket: Ticket) -> None:
        progress = Progress("more")
        # Also between slices and while it is being ended, or a drain would let its readers go before `done`.
        with self.store.relay.written_here(ticket.ref):
            try:
                while progress.state == "more":
                    progress = await self.runner.advance(ticket, progress.frames)
            except asyncio.CancelledError:  # the grace period of a shutdown is over
                with suppress(StoreUnavailable):
                    await self.ender.end(ticket.ref, endings.GATEWAY_LOST, token=ticket.token)
                raise

    async def resume(self, ready: RunRecord) -> None:
        """Carry on a run whose approvals are answered. If this fails, the sweeper calls it again."""
        if self.runner.draining:
            return
        path, source = ready.path, ready.source
        decision = await self.resolver.decide(ready.ref.surface, ready.user_id)
        if decision == Decision("inline", "redis-override"):
            path, source = decision.path, decision.source  # the kill switch must also free runs that waited
        record = await self.store.runs.rearm(ready, path, source)
        if record is None:
            return
        if path == "inline":
            self.work.spawn(self._run_inline(record.ticket))
            return
        with suppress(TemporalUnreachable):
            started = await self.temporal.start(_start(record.ticket), eager=self.runs_workflows_here)
            await self.store.runs.confirm_start(record, started.run_id, due_ms=self.first_check_ms)

    async def gateway_died(self, record: RunRecord) -> None:
        ending = endings.GATEWAY_LOST if record.path == "inline" else endings.START_FAILED
        await self.ender.end(record.ref, ending, phases=[record.phase], token=record.token, if_overdue=True)


def _start(ticket: Ticket, **fields: object) -> Start:
    ref = ticket.ref
    turn = ChatWorkflowInputV1.guarded(token=ticket.token, user_id=ref.owner, run_id=ref.run_id, **fields)
    return Start(CHAT_WORKFLOW, "chat", ticket, turn)
