"""A job's execution, as its callback and the status route show it."""

from datetime import UTC, datetime
from typing import Literal

from turnkeep.app import Job
from turnkeep.contracts import endings
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Finished
from turnkeep.contracts.runs import RunRecord

JobStatus = Literal["QUEUED", "RUNNING", "AWAITING_REDELIVERY", "COMPLETED", "FAILED", "SKIPPED"]


def status_of(record: RunRecord) -> JobStatus:
    match record.phase:
        case "ended" if record.final_status == "completed":
            return "SKIPPED" if record.ending == endings.SKIPPED else "COMPLETED"
        case "ended":
            return "FAILED"
        case "void":
            return "AWAITING_REDELIVERY"
        case "held" | "sealed":
            return "RUNNING"
    return "QUEUED"


def outline(job: Job, record: RunRecord) -> Json:
    status = status_of(record)
    return {
        job.id_field: record.ref.owner,
        "execution_id": record.ref.run_id,
        "user_id": record.user_id,
        "status": status,
        "error_class": (record.error_class or record.final_status) if status == "FAILED" else None,
        "dispatch_path": record.path,
        "dispatch_source": record.source,
        "workflow_run_id": record.workflow_run_id,
    }


def callback_body(job: Job, record: RunRecord, result: Finished, schedule_id: str | None) -> Json:
    return outline(job, record) | {
        "schedule_id": schedule_id,
        "result": result.output,
        "model": result.transcript.model,
        "usage": result.transcript.usage.to_json(),
        "duration_ms": record.duration_ms(record.since),
    }


def summary(job: Job, record: RunRecord) -> Json:
    return outline(job, record) | {
        "created_at": datetime.fromtimestamp(record.created_at / 1000, UTC).isoformat(timespec="milliseconds"),
        "failed_attempts": record.failed_attempts,
        "delivery": record.delivery if record.phase == "ended" else None,
        "delivery_attempts": record.delivery_attempts,
    }
