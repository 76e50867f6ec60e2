"""Builds one reply from its stream events, whichever provider sent them, and emits its frames as they come."""

from typing import Any

from pydantic_core import from_json

from turnkeep.agent.answer import Answer
from turnkeep.agent.faults import Fault
from turnkeep.contracts.journal import Recorder
from turnkeep.contracts.jsonio import Json, loads
from turnkeep.contracts.usage import Usage

SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
COMPACTION_NOTICE = "Earlier messages were summarised to make room."


class Reply:
    def __init__(self, model: str, answer: Answer, recorder: Recorder) -> None:
        self.model = model
        self.answer = answer
        self.content: list[Json] = []
        self.stop_reason: str | None = None
        self.container: str | None = None
        self.malformed: list[str] = []
        """Ids of tool calls whose input was not a JSON object."""
        self.complete = False
        self._emit = recorder.emit
        self._usage: Json = {}
        self._open: dict[int, tuple[Json, list[str], int]] = {}
        """By index: a block, the deltas of its text, thinking or input, and where the answer stood when it began."""

    @property
    def usage(self) -> Usage:
        # The top-level counts leave out the call that wrote a compaction summary, though it is billed.
        extra = [each for each in self._usage.get("iterations", ()) if each.get("type") == "compaction"]
        return sum(map(Usage.from_json, extra), Usage.from_json(self._usage))

    def receive(self, events: list[Json]) -> None:
        try:
            for event in events:
                if event["type"] != "content_block_delta":
                    self._on_event(event)
                elif (delta := event["delta"])["type"] != "text_delta":
                    self._on_delta(event["index"], delta)
                elif text := delta["text"]:
                    self._open[event["index"]][1].append(text)
                    self.answer.write(text)
        except (LookupError, TypeError, AttributeError) as error:
            raise Fault("broken_stream", detail=type(error).__name__) from error

    def _on_event(self, event: Json) -> None:
        match event["type"]:
            case "message_start":
                if self.content:
                    raise Fault("broken_stream", detail="a second message began")
                message = event["message"]
                self.model = message.get("model") or self.model
                self._take_totals(message, message.get("usage"))
                for index, block in enumerate(message.get("content") or ()):
                    self._start(index, block)
                    self._stop(index)
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_stop":
                self._stop(event["index"], incomplete=bool(event.get("incomplete")))
            case "message_delta":
                self._take_totals(event["delta"], event.get("usage"))
            case "message_stop":
                for index in list(self._open):
                    self._stop(index)
                self.complete = True
            case "error":
                error = event["error"]
                code = (error.get("details") or {}).get("error_code") or ""
                raise Fault.of_stream_error(error.get("type") or "", error.get("message") or "", code)

    def _take_totals(self, fields: Json, usage: Json | None) -> None:
        self.stop_reason = fields.get("stop_reason") or self.stop_reason
        if container := fields.get("container"):
            self.container = container["id"]
        self._usage.update((name, count) for name, count in (usage or {}).items() if count is not None)

    def _start(self, index: int, block: Json) -> None:
        self.content.append(block)
        self._open[index] = (block, [], self.answer.mark)
        if block["type"] == "text" and block.get("text"):
            self.answer.write(block["text"])
        elif block["type"] == "thinking" and block.get("thinking"):
            self._emit("thinking", {"delta": block["thinking"]})
        elif block["type"] == "fallback":
            self.model = block["to"]["model"]
            self._emit("model_change", {"model": self.model, "provider": "anthropic", "reason": "refusal"})

    def _on_delta(self, index: int, delta: Json) -> None:
        block, parts, _ = self._open[index]
        match delta["type"]:
            case "thinking_delta" if delta["thinking"]:
                parts.append(delta["thinking"])
                self._emit("thinking", {"delta": delta["thinking"]})
            case "input_json_delta":
                parts.append(delta["partial_json"])
            case "signature_delta":
                block["signature"] = delta["signature"]
            case "citations_delta":
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            case "compaction_delta":
                block.update((name, value) for name, value in delta.items() if name != "type")

    def _stop(self, index: int, *, incomplete: bool = False) -> None:
        block, parts, mark = self._open.pop(index)
        kind, joined = block["type"], "".join(parts)
        if incomplete:
            self.content = [each for each in self.content if each is not block]
            return
        if kind in ("text", "thinking"):
            block[kind] = (block.get(kind) or "") + joined
        elif joined:
            block["input"] = self._read_input(block, joined)

        if kind == "text" and block.get("citations"):
            start, end = self.answer.span_since(mark)
            for citation in block["citations"]:
                source = {name: value for name, value in citation.items() if name != "encrypted_index"}
                self._emit("citation", {"source": source, "start": start, "end": end})
        elif kind == "tool_use" and not (isinstance(block["id"], str) and isinstance(block["name"], str)):
            raise Fault("broken_stream", detail="a tool call without an id or a name")
        elif kind == "compaction" and (block.get("content") or block.get("encrypted_content")):
            self._emit("compaction", {"notice": COMPACTION_NOTICE})
        elif kind in SERVER_CALLS:
            self._emit("tool_call", {"id": block["id"], "name": block["name"]})
        elif kind.endswith("_tool_result") and "tool_use_id" in block:
            self._show_server_result(block)

    def _read_input(self, block: Json, text: str) -> Json:
        value: Any
        try:
            if isinstance(value := loads(text), dict):
                return value
        except ValueError:
            pass
        self.malformed.append(block.get("id", ""))
        # The call is never run, but the history shows how far the model got.
        try:
            value = from_json(text, allow_partial=True, allow_inf_nan=False)
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}

    def _show_server_result(self, block: Json) -> None:
        call_id, content = block["tool_use_id"], block.get("content")
        names = (each["name"] for each in self.content if each.get("id") == call_id)
        failed = block.get("is_error") or (isinstance(content, dict) and content.get("type", "").endswith("_error"))
        name = next(names, block["type"].removesuffix("_tool_result"))
        self._emit("tool_result", {"id": call_id, "name": name, "is_error": bool(failed)})
