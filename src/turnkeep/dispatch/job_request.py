"""Reading a job's body, as people really send it."""

import re
from typing import Any

import structlog
from pydantic import ValidationError

from turnkeep.app import Job
from turnkeep.contracts import jsonio
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.runs import RunRef
from turnkeep.contracts.threads import call_app
from turnkeep.runs.jobs.execution import Execution

log = structlog.get_logger()

_ID = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,256}")
_PROBLEMS_NAMED = 5


async def standard_body(job: Job, sent: Any) -> Any:
    if job.parse is None:
        return sent
    try:
        return jsonio.loads(jsonio.dumps(await call_app(job.parse, sent)))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise invalid(f"The job's parse function refused the body: {type(error).__name__}: {error!s:.200}") from None
    except Exception:
        log.exception("parse_failed", surface=job.name)
        raise Refusal("parse_failed", "The job's parse function failed.", retry_after=15) from None


def read_execution(
    job: Job, body: Any, *, execution_id: str | None = None, schedule_id: str | None = None
) -> Execution:
    """The keywords stand in for ids that the body does not give. A missing user is left for the gate to fail."""
    if not isinstance(body, dict):
        raise invalid("The body must be a JSON object.")
    job_id = required_id(job.id_field, body.get(job.id_field))
    execution_id = required_id("execution_id", read_id("execution_id", body.get("execution_id")) or execution_id)
    return Execution(
        RunRef(job.name, job_id, execution_id),
        read_id("user_id", body.get("user_id")),
        read_id("schedule_id", body.get("schedule_id")) or read_id("schedule_id", schedule_id),
        _read_input(job, body),
    )


def read_id(name: str, value: object) -> str | None:
    if type(value) is int:
        value = str(value)
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    if isinstance(value, str) and _ID.fullmatch(value := value.strip()):
        return value
    raise invalid(f"{name} must be a whole number, or text of up to 256 characters with no control characters.")


def required_id(name: str, value: object) -> str:
    if found := read_id(name, value):
        return found
    raise invalid(f"{name} is missing.")


def invalid(message: str) -> Refusal:
    return Refusal("invalid_request", message)


def _read_input(job: Job, body: Json) -> Json:
    if job.input_field is None:
        ids = (job.id_field, "execution_id", "user_id", "schedule_id")
        sent = {name: value for name, value in body.items() if name not in ids}
    elif (given := body.get(job.input_field)) is None or isinstance(given, dict):
        sent = given or {}
    else:
        raise invalid(f"{job.input_field} must be a JSON object.")
    try:
        job.input.model_validate_json(jsonio.dumps(sent))
    except ValidationError as error:
        root = [job.input_field] if job.input_field else []
        problems = error.errors(include_input=False, include_url=False)[:_PROBLEMS_NAMED]
        named = (f"{'.'.join(map(str, [*root, *each['loc']])):.200}: {each['msg']:.200}" for each in problems)
        raise invalid("; ".join(named)) from None
    return sent
