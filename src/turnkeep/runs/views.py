"""A run as its owner sees it."""

from dataclasses import asdict

from turnkeep.agent import transcript_of
from turnkeep.contracts import frames
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Transcript
from turnkeep.contracts.runs import RunRecord
from turnkeep.store.opened import Store


async def run_status(store: Store, record: RunRecord, *, with_messages: bool) -> Json:
    ref, approvals = record.ref, []
    transcript = Transcript()
    if record.phase != "ended":
        shown = await store.frames.all(ref)
        transcript = transcript_of(await store.runs.journal(ref), frames.answer_text(shown))
        asked = {frame.data["id"]: frame.data for frame in shown if frame.event == "approval"}
        approvals = [data for call, data in asked.items() if record.approvals.get(call) == "pending"]
    # Read last, because the journal is deleted when the run ends.
    if result := await store.runs.result(ref):
        transcript, approvals = result.transcript, []
    status = {
        "run_id": ref.run_id,
        "conversation_id": record.conversation_id,
        "status": result.status if result else record.status,
        "stop_reason": result and result.stop_reason,
        "error": asdict(result.failure) if result and result.failure else None,
        "text": transcript.text,
        "usage": transcript.usage.to_json(),
        "model": transcript.model,
        "approvals": approvals,
        "dispatch_path": record.path,
        "dispatch_source": record.source,
    }
    return status | {"messages": transcript.messages} if with_messages else status
