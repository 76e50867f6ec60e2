"""A run's record, for an operator."""

import time

from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Status
from turnkeep.contracts.runs import RunRecord
from turnkeep.store.keys import member


def exists(record: RunRecord) -> bool:
    """A claim that was given up is no run, unless it is a job that its sender is due to deliver again."""
    return record.phase != "void" or record.failed_attempts > 0


def status_of(record: RunRecord) -> Status:
    """A sealed run has stopped and its outcome is fixed, even while no gateway is there to finish it."""
    return record.ending.status if record.phase == "sealed" and record.ending else record.status


def summary(record: RunRecord) -> Json:
    ref = record.ref
    now = record.since if record.phase == "waiting" else int(time.time() * 1000)
    return {
        "ref": member(ref),
        "surface": ref.surface,
        "run_id": ref.run_id,
        "job_id": None if ref.is_chat else ref.owner,
        "user_id": record.user_id,
        "conversation_id": record.conversation_id,
        "status": status_of(record),
        "phase": record.phase,
        "error_class": record.error_class,
        "dispatch_path": record.path,
        "dispatch_source": record.source,
        "created_at": record.created_at / 1000,
        "ended_at": record.ended_at and record.ended_at / 1000,
        "duration_ms": max(0, record.duration_ms(now)),
        "first_token_ms": record.first_token_ms,
        "waited_ms": record.waited_ms,
        "slices": record.slices,
        "failed_attempts": record.failed_attempts,
        "delivery": record.delivery if record.phase == "ended" and not ref.is_chat else None,
        "delivery_attempts": record.delivery_attempts,
    }
