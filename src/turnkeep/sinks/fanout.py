"""Hands each record to every sink."""

from collections.abc import Callable, Sequence

import structlog

from turnkeep.contracts.telemetry import Record

Sink = Callable[[Record], None]
"""Runs on the event loop, so it may only change memory. Something else does the sending."""

log = structlog.get_logger()


class Fanout:
    def __init__(self, sinks: Sequence[Sink]) -> None:
        self._sinks = sinks

    def emit(self, record: Record) -> None:
        for sink in self._sinks:
            try:
                sink(record)
            except Exception:
                log.exception("sink_failed", record=record.event)
