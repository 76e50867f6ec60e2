"""One execution of a job, and the turn that it becomes."""

from dataclasses import dataclass
from typing import Any

from turnkeep.agent import Turn, with_turn_note
from turnkeep.app import Job, JobCall
from turnkeep.contracts import jsonio
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.runs import RunRecord, RunRef
from turnkeep.contracts.threads import call_app
from turnkeep.store.claims import Claim, new_token
from turnkeep.store.keys import member

MAX_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Execution:
    ref: RunRef
    user_id: str | None
    schedule_id: str | None
    input: Json
    """As it was sent. It has passed the job's input model."""

    @classmethod
    def from_stored(cls, record: RunRecord, stored_input: Json) -> "Execution":
        return cls(record.ref, record.user_id, stored_input["schedule_id"], stored_input["input"])

    def claim(self, token: str | None = None) -> Claim:
        stored_input = {"schedule_id": self.schedule_id, "input": self.input}
        return Claim(self.ref, self.user_id, stored_input, token=token or new_token())

    def call(self, job: Job, resources: Any) -> JobCall:
        parsed = job.input.model_validate_json(jsonio.dumps(self.input))
        return JobCall(self.ref.owner, self.ref.run_id, self.user_id, self.schedule_id, parsed, resources)

    async def turn(self, job: Job, resources: Any) -> Turn:
        context = job.context(self.input)
        message = {"role": "user", "content": await call_app(job.prompt, self.call(job, resources))}
        return Turn(
            agent=job.agent,
            messages=with_turn_note(job.agent, [message], context),
            user_id=self.user_id or "",
            # An execution id alone is not unique, and tools' idempotency keys are made from this.
            run_id=member(self.ref),
            context=context,
            resources=resources,
            output=job.output,
        )


class JobSurface:
    step_name = "analyse"
    max_attempts = MAX_ATTEMPTS
    retries_failures = True

    def __init__(self, job: Job, resources: Any) -> None:
        self._job = job
        self._resources = resources

    async def turn(self, record: RunRecord, stored_input: Json) -> Turn:
        return await Execution.from_stored(record, stored_input).turn(self._job, self._resources)
