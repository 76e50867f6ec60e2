"""Joins a run's logs and spans across processes. The trace's id travels in the run's record."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from structlog.contextvars import bound_contextvars

from turnkeep.contracts.runs import RunRecord, RunRef

_tracer = trace.get_tracer("turnkeep")
_w3c = TraceContextTextMapPropagator()


@contextmanager
def _span(name: str, traceparent: str | None, attributes: dict[str, str]) -> Iterator[None]:
    parent = _w3c.extract({"traceparent": traceparent}) if traceparent else None
    # An exception's text can quote what a user wrote.
    with _tracer.start_as_current_span(
        name, parent, attributes=attributes, record_exception=False, set_status_on_exception=False
    ):
        yield


@contextmanager
def request_span(ref: RunRef, callers_traceparent: str | None) -> Iterator[str]:
    """Gives the `traceparent` to store with the run, which is empty when nothing is traced."""
    with _span(f"admit {ref.surface}", callers_traceparent, {"turnkeep.run_id": ref.run_id}):
        carrier: dict[str, str] = {}
        _w3c.inject(carrier)
        yield carrier.get("traceparent", "")


@contextmanager
def slice_span(record: RunRecord, step_name: str) -> Iterator[None]:
    tags = {"surface": record.ref.surface, "run_id": record.ref.run_id, "dispatch_path": record.path}
    if record.workflow_run_id:
        tags["workflow_run_id"] = record.workflow_run_id
    attributes = {f"turnkeep.{name}": value for name, value in tags.items()}
    with bound_contextvars(**tags), _span(f"{record.path} {step_name}", record.traceparent, attributes):
        yield
