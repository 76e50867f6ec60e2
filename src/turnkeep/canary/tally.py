"""Sums up telemetry records in memory: counts for the report, and evidence for the gates."""

import math
import zlib
from collections import defaultdict
from enum import IntEnum

from turnkeep.canary.prices import Prices
from turnkeep.contracts import telemetry
from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.telemetry import Completed, Record

PATHS = ("workflow", "inline")
GROUPS = 512
"""Users are hashed into this many groups, so that evidence takes the same room however many there are."""
BIN_GROWTH = 1.1
SHAPE_FIELDS = 20
NANO = 10**9
OVERDUE_MS = 3_600_000

Evidence = dict[str, list[float]]
"""A row of sums for each `path:group`."""


class Column(IntEnum):
    """Stored by position, so new columns go last."""

    ATTEMPTS = 0
    FAILURES = 1
    ERRORS = 2
    RETRIED = 3
    COMPLETED = 4
    LOG_DURATION = 5
    LOG_TOKENS = 6
    CACHE_SHARE = 7
    STREAMED = 8
    LOG_FIRST_TOKEN = 9
    PRICED = 10
    LOG_COST = 11


def is_overdue(record: Record) -> bool:
    """A run that takes over an hour is one failure, whatever becomes of it."""
    if isinstance(record, Completed):
        return record.duration_ms > OVERDUE_MS
    return isinstance(record, telemetry.Fault) and record.kind == "run_overdue"


class Tally:
    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        self.counts: dict[str, int] = defaultdict(int)
        self.evidence: Evidence = {}

    def add(self, record: Record) -> None:
        counts, path = self.counts, record.scope.dispatch_path
        match record:
            case telemetry.Dispatched():
                counts[f"{record.chosen_path}:dispatch:{record.outcome}"] += 1
                if record.outcome == "start_failed":
                    self._failed(self._row(record, record.chosen_path))
            case telemetry.FellBack():
                counts["workflow:fallbacks"] += 1
            case _ if path not in PATHS:
                pass
            case Completed():
                self._finished(record, str(path))
            case telemetry.Started():
                self._observe(f"{path}:queue", record.queue_latency_ms)
            case telemetry.StepFailed() | telemetry.CallbackFailed():
                counts[f"{path}:step_failures"] += 1
                if isinstance(record, telemetry.CallbackFailed) and (record.terminal or record.permanent):
                    counts[f"{path}:callbacks_failed"] += 1
                self._row(record, str(path))[Column.ERRORS] += 1
            case telemetry.CallbackDelivered():
                counts[f"{path}:callbacks_delivered"] += 1
            case telemetry.StreamDropped():
                counts[f"{path}:disconnects"] += 1
            case telemetry.StreamResumed():
                counts[f"{path}:resumes"] += 1

    def add_overdue(self, record: Record) -> None:
        """Call it once for a run, however often the run is reported."""
        self.counts[f"{record.scope.dispatch_path}:overdue"] += 1
        self._failed(self._row(record, str(record.scope.dispatch_path)))

    def _finished(self, run: Completed, path: str) -> None:
        counts, row = self.counts, self._row(run, path)
        tokens = run.usage.to_json()
        amounts = {**tokens, "temporal_actions": run.temporal_actions, "bytes_written": run.bytes_written}
        if run.stop_reason in ("max_tokens", "model_context_window_exceeded", "server_timeout"):
            amounts["truncated"] = 1
        if run.retries:
            amounts["retried"] = 1
            row[Column.RETRIED] += 1
        if cost := self._prices.of(run):
            amounts.update({f"cost:{part}": round(dollars * NANO) for part, dollars in cost.items()}, priced=1)
        for name, value in run.result_shape[:SHAPE_FIELDS]:
            amounts[f"shape:{'true' if value else 'false'}:{name}"] = 1
        for name, amount in amounts.items():
            if amount:
                counts[f"{path}:{name}"] += amount

        if is_overdue(run):
            return
        counts[f"{path}:status:{run.status}"] += 1
        if run.status == "failed":
            self._failed(row)
            return
        row[Column.ATTEMPTS] += 1
        # A run that failed or was stopped early would make its path look fast and cheap.
        if run.status != "completed":
            return
        total = sum(tokens.values())
        row[Column.COMPLETED] += 1
        row[Column.LOG_TOKENS] += math.log(max(total, 1))
        row[Column.CACHE_SHARE] += run.usage.cache_read_input_tokens / max(total - run.usage.output_tokens, 1)
        duration = self._observe(f"{path}:duration", run.duration_ms)
        if run.scope.surface != CHAT:
            # Only the workflow path jitters and queues jobs, on purpose, so the gate times what comes after.
            duration = math.log(max(run.duration_ms - (run.first_token_ms or run.duration_ms), 1))
        elif run.first_token_ms is not None:
            row[Column.STREAMED] += 1
            row[Column.LOG_FIRST_TOKEN] += self._observe(f"{path}:first_token", run.first_token_ms)
        row[Column.LOG_DURATION] += duration
        if cost and (dollars := sum(cost.values())) > 0:
            row[Column.PRICED] += 1
            row[Column.LOG_COST] += math.log(dollars)

    def _observe(self, histogram: str, milliseconds: float) -> float:
        """Returns the logarithm."""
        logarithm = math.log(max(milliseconds, 1))
        self.counts[f"{histogram}:{round(logarithm / math.log(BIN_GROWTH))}"] += 1
        return logarithm

    def _row(self, record: Record, path: str) -> list[float]:
        if not record.scope.user_id:
            # Work without a user is always inline, so it says nothing about the difference.
            return [0.0] * len(Column)
        group = f"{path}:{zlib.crc32(record.scope.user_id.encode(errors='replace')) % GROUPS}"
        return self.evidence.setdefault(group, [0.0] * len(Column))

    @staticmethod
    def _failed(row: list[float]) -> None:
        for column in (Column.ATTEMPTS, Column.FAILURES, Column.ERRORS):
            row[column] += 1
