"""One log line for each record."""

import logging

import structlog

from turnkeep.contracts.telemetry import CallbackFailed, Fault, FellBack, Record, StepFailed
from turnkeep.sinks.properties import properties

_WARNINGS = (Fault, StepFailed, CallbackFailed, FellBack)


class LogSink:
    def __init__(self) -> None:
        self._log = structlog.get_logger().bind()

    def __call__(self, record: Record) -> None:
        level = logging.WARNING if isinstance(record, _WARNINGS) else logging.INFO
        self._log.log(level, record.event, **properties(record))
