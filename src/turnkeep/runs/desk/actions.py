"""Showing, following and cancelling one run."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict

from turnkeep.contracts import endings, frames
from turnkeep.contracts.errors import Refusal, StateLost
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.runs import LIVE, RunRecord
from turnkeep.contracts.usage import Usage
from turnkeep.runs.desk.summary import exists, summary
from turnkeep.runs.desk.timeline import Event, as_text, frame_event, timeline
from turnkeep.store.opened import Store

POLL_SECONDS = 0.1
SEALED_PATIENCE_SECONDS = 6
"""Longer than a live gateway takes to finish a sealed run."""

WorkflowLink = Callable[[RunRecord], Json | None]


async def show_run(store: Store, record: RunRecord, link: WorkflowLink, *, with_text: bool) -> Json:
    shown = await store.frames.all(record.ref)
    result = await store.runs.result(record.ref) if record.phase == "ended" else None
    so_far = sum((Usage.from_json(frame.data) for frame in shown if frame.event == "usage"), Usage())
    stop_reason = result.stop_reason if result else None
    events = timeline(record, shown, stop_reason, with_text=with_text)
    view = summary(record) | {
        "stop_reason": stop_reason,
        "error": asdict(result.failure) if result and result.failure else None,
        "model": result and result.transcript.model,
        "usage": (result.transcript.usage if result else so_far).to_json(),
        "workflow": link(record),
        "timeline": [asdict(event) for event in events],
    }
    if with_text:
        view["prompt"] = await _prompt(store, record)
        view["text"] = result.transcript.text if result else frames.answer_text(shown)
    return view


async def _prompt(store: Store, record: RunRecord) -> str | None:
    """A job's input, or the message that a turn answers. A turn outside a conversation keeps it only until it ends."""
    stored = await store.runs.input(record.ref) or {}
    if not record.ref.is_chat:
        return as_text(stored["input"]) if stored else None
    messages = stored.get("messages")
    if record.conversation_id and record.head and not record.erased:
        with suppress(StateLost):
            history = await store.conversations.messages(record.ref.owner, record.conversation_id, record.head)
            messages = [each.message for each in history]
    if not messages:
        return None
    content = messages[-1]["content"]
    return content if isinstance(content, str) else "\n".join(part.get("text", f"[{part['type']}]") for part in content)


async def cancel_run(record: RunRecord, end: Callable[..., Awaitable[RunRecord | None]]) -> Json:
    """`end` is `Ender.end`, or `Runs.seal` in a process that has no hooks to run and leaves the rest to a sweeper."""
    phases = (*LIVE, "void") if record.phase == "void" else LIVE
    after = await end(record.ref, endings.CANCELLED, phases=phases)
    if after is None or not exists(after):
        raise Refusal("not_found", "The run is no longer there.")
    return summary(after) | {"changed": record.phase in phases and after.ending == endings.CANCELLED}


async def follow_run(store: Store, record: RunRecord, *, with_text: bool) -> AsyncIterator[Event]:
    """Each frame from the first, until the run ends. Unlike a client's reader, it never changes the run."""
    ref, position, last_moved = record.ref, 0, time.monotonic()
    while True:
        page = await store.frames.page(ref, position)
        fresh = [frame for frame in frames.decode(b"".join(page.batches)) if frame.id >= position]
        if any(frame.event == "approval" for frame in fresh):
            record = await store.runs.get(ref) or record
        for frame in fresh:
            if event := frame_event(frame, record.approvals, with_text=with_text):
                yield event
            if frame.event == "done":
                return
        if fresh:
            position = fresh[-1].id + 1
        elif page.phase in (None, "ended") or (page.phase == "void" and ref.is_chat):
            raise Refusal("frames_expired", "This run's stream has expired or was erased.")
        else:
            await asyncio.sleep(POLL_SECONDS)
        if page.phase != "sealed":
            last_moved = time.monotonic()
        elif time.monotonic() - last_moved > SEALED_PATIENCE_SECONDS:
            yield Event("now", "Stopped. It will be finished when a gateway is live", "warning")
            return
