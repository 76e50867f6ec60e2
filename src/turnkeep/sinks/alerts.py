"""Turns records into alerts, and keeps alerts until Redis has them."""

import time
from collections.abc import Callable

import structlog

from turnkeep.contracts.dispatch import CHAT, Environment
from turnkeep.contracts.telemetry import CallbackFailed, Completed, Fault, Record
from turnkeep.store.alerts import Alert, AlertStore
from turnkeep.store.keys import override

_FAULTS = {
    "claim_cleanup_failed": "A claim could not be released after a failed start.",
    "start_failed": "A workflow could not be started, and the request got a 503.",
    "run_overdue": "A run has not finished within an hour.",
    "result_undelivered": "A job's result has been undelivered for 10 minutes.",
    "redis_nearly_full": "Redis is nearly full, and new runs are being refused.",
}

log = structlog.get_logger()


def alert_for(record: Record, env: Environment) -> Alert | None:
    surface = record.scope.surface
    match record:
        case Completed(status="failed") if surface != CHAT:
            return Alert("job_failed", surface, f"A job failed.{_example(record)}", digest=True)
        case CallbackFailed(permanent=True):
            text = f"The receiver refused a result with HTTP {record.http_status}, which is not retried."
            return Alert("callback_refused", surface, text + _example(record))
        case CallbackFailed(terminal=True):
            return Alert("callback_exhausted", surface, f"A callback ran out of attempts.{_example(record)}")
        case Fault(kind="override_invalid"):
            text = f"{override(surface)} is not off, internal or a percentage. The last good value stands."
            return Alert(record.kind, surface, text, quiet_seconds=90)
        case Fault(kind="redis_nearly_full"):
            return Alert(record.kind, "", _FAULTS[record.kind])
        case Fault(kind="start_failed") if env != "production":
            return None
        case Fault() if record.kind in _FAULTS:
            return Alert(record.kind, surface, _FAULTS[record.kind] + _example(record))
    return None


def _example(record: Fault | Completed | CallbackFailed) -> str:
    scope = record.scope
    facts = {"job": scope.job_id, "execution": scope.execution_id, "run": scope.run_id, "error": record.error_class}
    known = ", ".join(f"{name} {value[:100]}" for name, value in facts.items() if value)
    return f" First seen: {known}." if known else ""


class Alerter:
    def __init__(self, store: AlertStore, *, env: Environment, send: bool, clock: Callable[[], float] = time.time):
        self._store = store
        self._env = env
        self._send = send
        self._clock = clock
        # One entry for each kind and surface, so an outage of any length needs little memory.
        self._pending: dict[tuple[str, str], tuple[Alert, int]] = {}

    def __call__(self, record: Record) -> None:
        if alert := alert_for(record, self._env):
            self.raise_alert(alert)

    def raise_alert(self, alert: Alert) -> None:
        first, count = self._pending.get((alert.kind, alert.surface), (alert, 0))
        self._pending[alert.kind, alert.surface] = (first, count + 1)

    async def flush(self) -> None:
        for topic, (alert, count) in list(self._pending.items()):
            if await self._store.record(alert, count=count, now=self._clock(), send=self._send):
                log.error("alert", kind=alert.kind, surface=alert.surface, text=alert.text)
            if meanwhile := self._pending.pop(topic)[1] - count:
                self._pending[topic] = (alert, meanwhile)
