"""Looking into a job's executions, and sending or running them again."""

import asyncio
import re
from collections.abc import AsyncIterator
from dataclasses import replace

from turnkeep.contracts import jsonio
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.runs import RunRecord, RunRef
from turnkeep.dispatch.jobs import JobIntake, Receipt
from turnkeep.runs.jobs.execution import Execution
from turnkeep.runs.jobs.views import JobStatus, callback_body, status_of, summary
from turnkeep.store.slots import SlotState

_RETRY = re.compile(r"(.*?)(?:~retry(\d{1,9}))?", re.DOTALL)


def retry_id(execution_id: str) -> str:
    """A result never changes, so a retry is a new execution. Its id is derived, so asking twice starts it once."""
    first, number = _RETRY.fullmatch(execution_id).groups("0")  # type: ignore[union-attr]
    return f"{first}~retry{int(number) + 1}"


class JobDesk:
    def __init__(self, intake: JobIntake) -> None:
        self._intake = intake
        self._steps = steps = intake.lane.steps
        self._runs = steps.store.runs
        self.job = steps.job

    async def show(self, ref: RunRef) -> Json:
        record = await self._find(ref)
        stored, result = await asyncio.gather(self._runs.input(ref), self._runs.result(ref))
        shown = summary(self.job, record) | {"result": None} | (stored or {})
        if result and record.phase == "ended":
            shown |= callback_body(self.job, record, result, shown.get("schedule_id"))
        return shown

    async def listing(self, *, status: JobStatus | None, undelivered: bool, since_ms: int, limit: int) -> list[Json]:
        found: list[Json] = []
        records = self._undelivered() if undelivered else self._runs.recent(self.job.name, since_ms=since_ms)
        async for record in records:
            if status in (None, status_of(record)) and record.created_at >= since_ms:
                found.append(summary(self.job, record))
                if len(found) == limit:
                    break
        return found

    async def queue(self) -> Json:
        return self._describe(await self._steps.queue.slots.look())

    async def set_paused(self, paused: bool) -> Json:
        return self._describe(await self._steps.queue.set_paused(paused))

    async def redeliver(self, ref: RunRef) -> Json:
        record, deliverer = await self._find(ref), self._steps.deliverer
        if record.phase != "ended":
            raise Refusal("conflict", "This execution has no result yet.")
        if deliverer.receiver is None:
            raise Refusal("conflict", f"The job {self.job.name!r} has no callback URL.")
        record, attempt = await deliverer.send(record)
        return summary(self.job, record) | {"sent": attempt.error_class is None, "send_error": attempt.error_class}

    async def retry(self, ref: RunRef) -> Receipt:
        record, stored = await self._find(ref), await self._runs.input(ref)
        if status_of(record) != "FAILED" or stored is None:
            raise Refusal("conflict", "Only a failed execution can be retried.")
        again = ref._replace(run_id=retry_id(ref.run_id))
        if (earlier := await self._runs.get(again)) and earlier.phase != "void":
            return Receipt(earlier, duplicate=True)
        execution = replace(Execution.from_stored(record, stored), ref=again)
        return await self._intake.submit(execution, size=len(jsonio.dumps(stored)))

    async def _find(self, ref: RunRef) -> RunRecord:
        record = await self._runs.get(ref)
        if record is None or (record.phase == "void" and not record.failed_attempts):
            raise Refusal("not_found", "There is no such execution, or it has expired.")
        return record

    async def _undelivered(self) -> AsyncIterator[RunRecord]:
        async for page in self._steps.deliverer.undelivered.pages():
            for record in await asyncio.gather(*map(self._runs.get, page)):
                if record and record.phase == "ended" and record.delivery != "delivered":
                    yield record

    def _describe(self, state: SlotState) -> Json:
        cap = self._steps.queue.slots.cap
        return {
            "job": self.job.name,
            "paused": state.paused,
            "running": state.running,
            "queued": state.queued,
            "cap": cap,
        }
