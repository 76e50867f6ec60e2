"""`admit()`: decide, claim, launch."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from turnkeep.contracts import endings
from turnkeep.contracts.dispatch import Decision
from turnkeep.contracts.errors import Refusal, StoreUnavailable, start_failed
from turnkeep.contracts.runs import RunRecord
from turnkeep.contracts.tasks import Tasks
from turnkeep.contracts.telemetry import Dispatched, Fault, FellBack, Telemetry
from turnkeep.contracts.workflows import GuardFailed
from turnkeep.dispatch.capacity import Capacity, claim_unavailable
from turnkeep.dispatch.lane import Lane
from turnkeep.dispatch.temporal import Start, TemporalUnreachable
from turnkeep.flags import Resolver
from turnkeep.runs.ending import Ender
from turnkeep.runs.tracing import request_span
from turnkeep.store.claims import Claim, Claimed
from turnkeep.store.database import persistently
from turnkeep.store.opened import Store

MEND_SECONDS = 60
"""How long a write that failed is tried again in the background. After that, it is the sweeper's."""
MOST_MENDS = 5000

Outcome = Literal["started", "duplicate", "refused", "start_failed", "claim_unavailable"]


@dataclass(frozen=True, slots=True)
class Admitted:
    record: RunRecord
    is_new: bool
    inline_run: asyncio.Task[Any] | None = None


@dataclass(frozen=True, slots=True)
class Admission:
    resolver: Resolver
    store: Store
    ender: Ender
    capacity: Capacity
    telemetry: Telemetry
    background: Tasks

    async def admit(self, lane: Lane, claim: Claim, *, size: int, traceparent: str | None = None) -> Admitted:
        """Start a run, or find the one that has this natural id. Raises `Refusal`. `size` is the request's bytes."""
        with request_span(claim.ref, traceparent) as trace:
            decision = chosen = await self.resolver.decide(claim.ref.surface, claim.user_id)
            start = guard_failure = None
            if decision.path == "workflow":
                try:
                    start = lane.workflow_start(claim, decision)
                except GuardFailed as failure:
                    decision, guard_failure = replace(decision, path="inline"), failure
            try:
                async with lane.door.passing() if start else nullcontext() as refusal:
                    runs_here = start is None or lane.runs_workflows_here
                    refusal = refusal or self.capacity.refusal(size, runs_here=runs_here)
                    with nullcontext() if refusal else self.capacity.admitting():
                        claimed = await self._claim(claim, decision, refusal, trace)
                        admitted = await self._launch(lane, claim, claimed, start)
            except Refusal as refused:
                self._report_refusal(claim, chosen, refused)
                raise
        scope = admitted.record.scope
        self.telemetry.emit(Dispatched(scope, chosen.path, "started" if admitted.is_new else "duplicate"))
        if guard_failure and admitted.is_new:
            self.telemetry.emit(FellBack(scope, guard_failure.reason))
        return admitted

    async def _claim(self, claim: Claim, decision: Decision, refusal: Refusal | None, trace: str) -> Claimed:
        try:
            while True:
                claimed = await self.store.claims.claim(claim, decision, refusal=refusal, traceparent=trace)
                if isinstance(claimed, Claimed):
                    return claimed
                # A new message denies the approvals that its conversation waits for.
                waiting = claim.ref._replace(run_id=claimed.run_id)
                await self.ender.end(waiting, endings.SUPERSEDED, phases=["waiting"])
        except StoreUnavailable:
            self._mend_later(lambda: self._void(claim))  # it may have landed, and must not block the next request
            raise claim_unavailable("Redis is unreachable") from None

    async def _launch(self, lane: Lane, claim: Claim, claimed: Claimed, start: Start | None) -> Admitted:
        record = claimed.record
        if not claimed.is_new:
            return Admitted(record, is_new=False)
        if start is None:
            return Admitted(record, is_new=True, inline_run=lane.start_inline(record, claim))
        try:
            started = await lane.start_workflow(record, claim, start)
        except TemporalUnreachable as unreachable:
            lane.door.turn_away()
            return Admitted(await self._give_up(record, claim, str(unreachable)), is_new=True)

        def confirm() -> Awaitable[RunRecord | None]:
            due_ms = lane.first_check_ms
            return self.store.runs.confirm_start(record, started.run_id, due_ms=due_ms, delay_ms=start.delay_ms)

        try:
            confirmed = await confirm()
        except StoreUnavailable:
            self._mend_later(confirm)
            confirmed = record  # still unconfirmed, so a job's sender is asked to come again
        if confirmed is None or confirmed.phase == "void" or confirmed.stem != record.stem:
            raise start_failed()  # this gateway stalled for so long that its claim was given up
        return Admitted(replace(confirmed, workflow_run_id=started.run_id), is_new=True)

    async def _give_up(self, record: RunRecord, claim: Claim, cause: str) -> RunRecord:
        """Void the token of a start that failed. If an executor has used it meanwhile, the start did go through."""
        try:
            if running := await self._void(claim):
                return running
        except StoreUnavailable as error:
            self.telemetry.emit(Fault(record.scope, "claim_cleanup_failed", str(error)))
            self._mend_later(lambda: self._void(claim))
        self.telemetry.emit(Fault(record.scope, "start_failed", cause))
        raise start_failed()

    def _void(self, claim: Claim) -> Awaitable[RunRecord | None]:
        return self.store.claims.void(claim.ticket, conversation_id=claim.conversation_id)

    def _mend_later(self, write: Callable[[], Awaitable[object]]) -> None:
        async def mend() -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(persistently(write), MEND_SECONDS)

        if len(self.background) < MOST_MENDS:
            self.background.spawn(mend())

    def _report_refusal(self, claim: Claim, chosen: Decision, refusal: Refusal) -> None:
        outcomes: dict[str, Outcome] = {"start_failed": "start_failed", "claim_unavailable": "claim_unavailable"}
        unavailable = refusal.code in (*outcomes, "draining", "overloaded")
        is_chat = claim.ref.is_chat
        path = ("failed" if is_chat else "redelivery") if unavailable else chosen.path
        scope = claim.ref.scope(claim.user_id, dispatch_path=path, dispatch_source=chosen.source)
        fallback: Literal["request_failed"] | None = "request_failed" if unavailable and is_chat else None
        self.telemetry.emit(Dispatched(scope, chosen.path, outcomes.get(refusal.code, "refused"), fallback))
