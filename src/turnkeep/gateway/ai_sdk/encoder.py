"""Frames as the AI SDK's UI message stream. The assistant message's id is the run's."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType

from turnkeep.agent.answer import SEPARATOR
from turnkeep.contracts.frames import Frame
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.runs import RunRecord
from turnkeep.gateway.encoders import Encoder, sse_event

END = b"data: [DONE]\n\n"
TOOL_FAILED = "The tool did not succeed."
TOOL_UNFINISHED = "The turn ended before this tool had a result."
CUT_SHORT = "The connection was closed before the answer ended. Resume the stream for the rest."

_PART_TYPES = {"text": "text", "thinking": "reasoning"}
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content-filter",
}


def source_part(source: Mapping[str, object]) -> Json:
    """A citation's source. A chunk and a message's part have the same shape."""
    title = source.get("title") or source.get("document_title")
    url = source.get("url") or source.get("source")
    if isinstance(url, str) and url.startswith(("https://", "http://")):
        return {"type": "source-url", "sourceId": url, "url": url, "title": title or url}
    return {
        "type": "source-document",
        "sourceId": url or f"document-{source.get('document_index', 0)}",
        "mediaType": "application/pdf" if source.get("type") == "page_location" else "text/plain",
        "title": title or "Document",
    }


class AiSdkEncoder(Encoder):
    """With `continuing`, the stream begins at a step that the client has, and replaces it."""

    headers = MappingProxyType({"x-vercel-ai-ui-message-stream": "v1"})

    def __init__(self, record: RunRecord, *, continuing: bool = False) -> None:
        self._record = record
        self._verdicts = record.verdicts
        self._continuing = continuing
        self._in_step = False
        self._part: tuple[str, str] | None = None
        self._step_has_text = False
        self._sources: set[str] = set()
        self._open_calls: list[str] = []
        self._error: Json | None = None

    def encode_batch(self, batch: Sequence[Frame]) -> bytes:
        """`useChat` sends its answers to approvals only once the stream has ended, so it ends where the run waits."""
        asked = _trailing_approvals(batch)
        if asked <= self._verdicts.keys():
            return super().encode_batch(batch)
        # The step's other calls have not begun. Shown with no result, they would keep the client from answering.
        answered = {frame.data["id"] for frame in batch if frame.event == "tool_result"} | asked
        shown = [frame for frame in batch if frame.event != "tool_call" or frame.data["id"] in answered]
        self.finished = True
        body = super().encode_batch(shown)
        ending = [*self._end_step(), {"type": "finish", "finishReason": "tool-calls"}]
        return body + b"".join(map(sse_event, ending)) + END

    def encode(self, frame: Frame) -> bytes:
        body = b"".join(map(sse_event, self._chunks(frame)))
        return body + END if frame.event == "done" else body

    def cut_short(self) -> bytes:
        # `useChat` takes any clean end for a whole answer.
        return sse_event({"type": "error", "errorText": CUT_SHORT}) + END

    def _chunks(self, frame: Frame) -> Iterator[Json]:
        data = frame.data
        match frame.event:
            case "text" | "thinking":
                yield from self._delta(frame)
            case "start":
                yield self._start()
            case "step":
                yield from self._end_step()
                yield from (self._start(), {"type": "reset-step"}) if self._continuing else [{"type": "start-step"}]
                self._in_step, self._continuing = True, False
            case "rewind":
                self._part, self._step_has_text = None, False
                self._sources.clear()
                self._open_calls.clear()
                yield {"type": "reset-step"}
            case "citation":
                source = source_part(data["source"])
                if source["sourceId"] not in self._sources:
                    self._sources.add(source["sourceId"])
                    yield source
            case "tool_call":
                self._open_calls.append(data["id"])
                yield from self._end_part()
                yield _tool_input(data)
            case "approval":
                yield _tool_input(data)
                yield {"type": "tool-approval-request", "approvalId": data["id"], "toolCallId": data["id"]}
                if verdict := self._verdicts.get(data["id"]):
                    approved = verdict == "approved"
                    yield {"type": "tool-approval-response", "approvalId": data["id"], "approved": approved}
            case "tool_result" if data["id"] in self._open_calls:
                self._open_calls.remove(data["id"])
                yield self._tool_output(data)
            case "ui":
                yield from self._end_part()
                yield {"type": "data-ui", "data": data}
            case "data":
                yield {"type": f"data-{data['name']}", "data": data["value"]}
            case "model_change" | "compaction":
                yield {"type": f"data-{frame.event.replace('_', '-')}", "data": data, "transient": True}
            case "error":
                self._error = data
            case "done":
                yield from self._finish(data)

    def _start(self) -> Json:
        run_id = self._record.ref.run_id
        metadata = {"runId": run_id, "dispatchPath": self._record.path}
        return {"type": "start", "messageId": run_id, "messageMetadata": metadata}

    def _delta(self, frame: Frame) -> Iterator[Json]:
        kind, delta = _PART_TYPES[frame.event], frame.data["delta"]
        if kind == "text" and not self._step_has_text:
            self._step_has_text = True
            if delta == SEPARATOR:
                return  # each step has parts of its own
        if not self._part or self._part[0] != kind:
            yield from self._end_part()
            self._part = kind, str(frame.id)
            yield {"type": f"{kind}-start", "id": self._part[1]}
        yield {"type": f"{kind}-delta", "id": self._part[1], "delta": delta}

    def _tool_output(self, result: Json) -> Json:
        call = {"toolCallId": result["id"]}
        if self._verdicts.get(result["id"], "approved") != "approved":
            return {"type": "tool-output-denied", **call}
        if result["is_error"]:
            return {"type": "tool-output-error", **call, "errorText": TOOL_FAILED}
        return {"type": "tool-output-available", **call, "output": result.get("output")}

    def _end_part(self) -> Iterator[Json]:
        if self._part:
            yield {"type": f"{self._part[0]}-end", "id": self._part[1]}
        self._part = None

    def _end_step(self) -> Iterator[Json]:
        yield from self._end_part()
        if self._in_step:
            yield {"type": "finish-step"}
        self._in_step = self._step_has_text = False
        self._sources.clear()

    def _finish(self, done: Json) -> Iterator[Json]:
        for call_id in self._open_calls:
            yield {"type": "tool-output-error", "toolCallId": call_id, "errorText": TOOL_UNFINISHED}
        yield from self._end_step()
        metadata = {"status": done["status"], "stopReason": done["stop_reason"], "usage": done["usage"]}
        if self._error:
            # The client reads nothing after an error.
            yield {"type": "message-metadata", "messageMetadata": metadata | {"error": self._error}}
            yield {"type": "error", "errorText": self._error["message"]}
        reason = "error" if self._error else _FINISH_REASONS.get(done["stop_reason"], "other")
        yield {"type": "finish", "finishReason": reason, "messageMetadata": metadata}


def _tool_input(call: Json) -> Json:
    """`providerExecuted` keeps the client from running the tool itself."""
    return {
        "type": "tool-input-available",
        "toolCallId": call["id"],
        "toolName": call["name"],
        "input": call.get("input", {}),
        "providerExecuted": True,
    }


def _trailing_approvals(batch: Sequence[Frame]) -> set[str]:
    """A step's calls and approvals are committed together, so they arrive in one batch."""
    asked = set()
    for frame in reversed(batch):
        if frame.event != "approval":
            break
        asked.add(frame.data["id"])
    return asked
