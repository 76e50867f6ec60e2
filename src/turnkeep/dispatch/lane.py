"""How chat, or a job, is launched on each path."""

import asyncio
from typing import Any, Protocol

from turnkeep.contracts.dispatch import Decision
from turnkeep.contracts.runs import RunRecord
from turnkeep.dispatch.door import Door
from turnkeep.dispatch.temporal import Start, StartedWorkflow
from turnkeep.store.claims import Claim


class Lane(Protocol):
    def workflow_start(self, claim: Claim, decision: Decision) -> Start:
        """Raises `GuardFailed`."""

    async def start_workflow(self, record: RunRecord, claim: Claim, start: Start) -> StartedWorkflow:
        """Raises `TemporalUnreachable`."""

    def start_inline(self, record: RunRecord, claim: Claim) -> asyncio.Task[Any]: ...

    async def gateway_died(self, record: RunRecord) -> None:
        """Deal with a run that was inline or not yet started, unless it has shown life since it was found overdue."""

    @property
    def door(self) -> Door: ...

    @property
    def first_check_ms(self) -> int:
        """How soon after its start the sweeper asks Temporal about a run that nobody has taken."""

    @property
    def runs_workflows_here(self) -> bool: ...
