"""This process's Prometheus metrics. No label holds an id, so the number of series is bounded."""

from functools import cache
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest

from turnkeep.contracts.telemetry import Completed, Dispatched, Fault, Record, Started

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600, 1800, 3600)

Metric = TypeVar("Metric", Counter, Histogram)


@cache
def _series(metric: Metric, *labels: str) -> Metric:
    """`labels()` validates and takes a lock on every call."""
    return metric.labels(*labels)


class PrometheusSink:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._dispatches = self._counter("dispatches", "Dispatch decisions.", "source", "outcome")
        self._runs = self._counter("runs", "Finished runs.", "status")
        self._tokens = self._counter("tokens", "Tokens of finished runs.", "kind")
        self._faults = self._counter("faults", "Faults that may need an operator.", "kind")
        self._events = self._counter("events", "Other telemetry records.", "event")
        self._duration = self._histogram("run_duration_seconds", "Duration of runs, without waits for approval.")
        self._first_token = self._histogram("first_token_seconds", "Time to a run's first token.")
        self._queue = self._histogram("queue_latency_seconds", "Time until a worker took a run.")

    def __call__(self, record: Record) -> None:
        where = (record.scope.surface, record.scope.dispatch_path or "")
        match record:
            case Dispatched():
                _series(self._dispatches, *where, record.scope.dispatch_source or "", record.outcome).inc()
            case Completed():
                _series(self._runs, *where, record.status).inc()
                _series(self._duration, *where).observe(record.duration_ms / 1000)
                if record.first_token_ms is not None:
                    _series(self._first_token, *where).observe(record.first_token_ms / 1000)
                for kind, count in record.usage.to_json().items():
                    _series(self._tokens, *where, kind).inc(count)
            case Started():
                _series(self._queue, *where).observe(record.queue_latency_ms / 1000)
            case Fault():
                _series(self._faults, *where, record.kind).inc()
            case _:
                _series(self._events, *where, record.event).inc()

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"turnkeep_{name}", about, ("surface", "dispatch_path", *labels), registry=self._registry)

    def _histogram(self, name: str, about: str) -> Histogram:
        labels = ("surface", "dispatch_path")
        return Histogram(f"turnkeep_{name}", about, labels, buckets=SECONDS, registry=self._registry)
