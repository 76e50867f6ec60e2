"""Starting the smoke check."""

from dataclasses import replace

from turnkeep.contracts.dispatch import Decision
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.runs import RunRecord, RunRef
from turnkeep.contracts.workflows import SMOKE, SMOKE_WORKFLOW, StepInput
from turnkeep.dispatch.temporal import Start, Temporal, TemporalUnreachable
from turnkeep.store.claims import Claim, Claimed, new_token
from turnkeep.store.opened import Store

PATIENCE_MS = 10_000


async def start_smoke(store: Store, temporal: Temporal) -> RunRecord:
    """Always takes the workflow path: it is how an operator tests that path while the kill key is set."""
    claim = Claim(RunRef(SMOKE, SMOKE, new_token()), None, {})
    claimed = await store.claims.claim(claim, Decision("workflow", "env-default"))
    assert isinstance(claimed, Claimed)
    try:
        started = await temporal.start(Start(SMOKE_WORKFLOW, "chat", claim.ticket, StepInput.of(claim.ticket)))
    except TemporalUnreachable as cause:
        await store.claims.void(claim.ticket)
        raise Refusal("start_failed", f"The smoke workflow could not be started ({cause}).", retry_after=1) from None
    await store.runs.confirm_start(claimed.record, started.run_id, due_ms=PATIENCE_MS)
    return replace(claimed.record, workflow_run_id=started.run_id)
