"""What happened in a run, in order. Frames hold no clock time, so only events that the record dates have one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from turnkeep.contracts import jsonio
from turnkeep.contracts.frames import Frame, apply_rewinds
from turnkeep.contracts.runs import RunRecord
from turnkeep.contracts.usage import Usage

Level = Literal["info", "good", "warning", "bad"]

DELTAS = {"text": "Answer", "thinking": "Thinking"}

_LEVELS: dict[str, Level] = {"completed": "good", "failed": "bad", "cancelled": "warning"}
_DELIVERY: dict[str, tuple[str, Level]] = {
    "pending": ("Result not delivered yet", "warning"),
    "delivered": ("Result delivered", "good"),
    "undelivered": ("Delivery given up", "bad"),
    "kept": ("Result kept, because the job has no callback URL", "info"),
}
_PHASES = {
    "claimed": "Waiting for its start to be confirmed",
    "started": "Waiting for a worker or a slot",
    "waiting": "Waiting for approval",
    "ready": "Approvals answered, waiting to resume",
    "sealed": "Stopped, waiting for a gateway to finish it",
    "void": "Waiting for its sender to deliver it again",
    "held": "Running, last heard from",
}


@dataclass(frozen=True, slots=True)
class Event:
    kind: str
    summary: str
    """Names and counts, and never message text."""
    level: Level = "info"
    at: float | None = None
    content: str | None = None
    """What the model or a tool wrote, if it was asked for."""
    rewound: bool = False


def frame_event(frame: Frame, approvals: Mapping[str, str], *, with_text: bool) -> Event | None:
    data, content = frame.data, None
    level: Level = "info"
    match frame.event:
        case "step":
            summary = f"Model call {data['index'] + 1}"
        case "text" | "thinking":
            summary, content = DELTAS[frame.event], data["delta"]
        case "tool_call":
            summary, content = f"Calls {data['name']}", data.get("input")
        case "tool_result":
            summary, content = f"{data['name']} {'failed' if data['is_error'] else 'returned'}", data.get("output")
            level = "warning" if data["is_error"] else "info"
        case "approval":
            verdict = approvals.get(data["id"], "pending").replace("pending", "unanswered")
            summary, content = f"Approval of {data['name']}: {verdict}", data["input"]
            level = "good" if verdict == "approved" else "warning"
        case "ui":
            summary, content = f"Shows the component {data['component']}", data["props"]
        case "data":
            summary, content = "A tool sends data", data
        case "model_change":
            summary, level = f"Changes to {data['model']} on {data['provider']} ({data['reason']})", "warning"
        case "compaction":
            summary = "History compacted"
        case "usage":
            usage = Usage.from_json(data)
            summary = f"{usage.total - usage.output_tokens:,} tokens in, {usage.output_tokens:,} out"
        case "rewind":
            summary, level = "Rewound: the model call broke off, and is made again", "warning"
        case "error":
            summary, level = f"{data['code']}: {data['message']}", "bad"
        case "done":
            return _ended(data["status"], data["stop_reason"])
        case _:
            return None
    if not with_text or content is None:
        return Event(frame.event, summary, level)
    return Event(frame.event, summary, level, content=content if isinstance(content, str) else as_text(content))


def as_text(value: object) -> str:
    return jsonio.dumps(value).decode()


def timeline(record: RunRecord, frames: list[Frame], stop_reason: str | None, *, with_text: bool) -> list[Event]:
    accepted = f"Accepted on the {record.path} path, by {record.source}"
    events = [Event("accepted", accepted, at=record.created_at / 1000)]
    events += _date_first_token(record, _streamed(record, frames, with_text))
    if record.phase == "ended" and not frames:
        gone = "were erased with their conversation" if record.erased else "have expired"
        events.append(Event("gap", f"Its steps {gone}"))
    if record.waited_ms:
        events.append(Event("waited", f"Waited {record.waited_ms / 1000:,.1f} s in all for approvals"))
    if record.failed_attempts:
        events.append(Event("attempts", f"{_attempts(record.failed_attempts)} failed or died on the way", "warning"))
    if record.phase != "ended":
        return [*events, Event("now", _PHASES[record.phase], at=record.since / 1000)]
    ended = _ended(record.status, record.error_class or stop_reason)
    events.append(replace(ended, at=(record.ended_at or record.since) / 1000))
    if not record.ref.is_chat:
        summary, level = _DELIVERY[record.delivery]
        tries = f", after {_attempts(record.delivery_attempts)}" if record.delivery_attempts else ""
        events.append(Event("delivery", summary + tries, level))
    return events


def _streamed(record: RunRecord, frames: list[Frame], with_text: bool) -> Iterator[Event]:
    standing = {frame.id for frame in apply_rewinds(frames)}
    # Deltas and a tool's progress can run to thousands, so each stretch of them is one event.
    for (kind, stands), stretch in groupby(
        (frame for frame in frames if frame.event not in ("done", "citation")),
        lambda frame: (frame.event, frame.id in standing or frame.event == "rewind"),
    ):
        group = list(stretch)
        events = [event for frame in group if (event := frame_event(frame, record.approvals, with_text=with_text))]
        if kind in DELTAS:
            text = "".join(frame.data["delta"] for frame in group)
            events = [Event(kind, f"{DELTAS[kind]}, {len(text):,} characters", content=text if with_text else None)]
        elif kind == "data" and len(events) > 1:
            content = "\n".join(event.content or "" for event in events) if with_text else None
            events = [Event(kind, f"Tools send data {len(events):,} times", content=content)]
        yield from (replace(event, rewound=not stands) for event in events)


def _date_first_token(record: RunRecord, events: Iterable[Event]) -> Iterator[Event]:
    after_ms = record.first_token_ms
    for event in events:
        if after_ms is not None and event.kind in DELTAS:
            event, after_ms = replace(event, at=(record.created_at + after_ms) / 1000), None
        elif event.kind == "approval":
            after_ms = None  # the record's figure leaves the wait out, so it no longer gives a clock time
        yield event


def _ended(status: str, reason: str | None) -> Event:
    why = f" ({reason})" if reason and reason != status else ""
    return Event("done", f"{status.capitalize()}{why}", _LEVELS[status])


def _attempts(count: int) -> str:
    return f"{count} attempt{'' if count == 1 else 's'}"
