"""A scripted reply as stream events, and those events in each provider's framing."""

import base64
import json
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from turnkeep.contracts.jsonio import Json
from turnkeep.testing.rules import sign
from turnkeep.testing.script import Block, Compaction, Interruption, Pause, Reply, Text, Thinking, ToolCall
from turnkeep.testing.seen import SeenRequest

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_STREAM_ERRORS = {
    "overloaded": ("overloaded_error", "serviceUnavailableException"),
    "rate_limit": ("rate_limit_error", "throttlingException"),
    "server_error": ("api_error", "modelStreamErrorException"),
    "invalid_request": ("invalid_request_error", "validationException"),
}


def events_of(reply: Reply, request: SeenRequest) -> Iterator[Json | Interruption]:
    # Ids depend only on the request, so the same turn gives the same frames each time.
    position = len(request.messages)
    message = {"id": f"msg_{position}", "type": "message", "role": "assistant", "model": request.model, "content": []}
    usage = {**reply.usage, "output_tokens": 1}
    yield {"type": "message_start", "message": {**message, "stop_reason": None, "stop_sequence": None, "usage": usage}}
    index = 0
    for part in reply.parts:
        if isinstance(part, Interruption):
            yield part
            continue
        block, deltas = _block_of(part, request, f"toolu_{position}_{index}")
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            if reply.delay:
                yield Pause(reply.delay)
            yield {"type": "content_block_delta", "index": index, "delta": delta} if isinstance(delta, dict) else delta
        yield {"type": "content_block_stop", "index": index}
        index += 1
    ending = {"stop_reason": reply.stop_reason, "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply.usage["output_tokens"]}}
    yield {"type": "message_stop"}


def _block_of(
    part: Text | Thinking | ToolCall | Compaction | Block, request: SeenRequest, call_id: str
) -> tuple[Json, list[Json | Interruption]]:
    deltas: list[Json | Interruption]
    match part:
        case Text():
            deltas = [{"type": "citations_delta", "citation": citation} for citation in part.citations]
            deltas += [{"type": "text_delta", "text": each} if isinstance(each, str) else each for each in part.deltas]
            return {"type": "text", "text": ""}, deltas
        case Thinking():
            deltas = [{"type": "thinking_delta", "thinking": each} for each in Text(part.text).deltas]
            deltas.append({"type": "signature_delta", "signature": sign(request, part.text)})
            return {"type": "thinking", "thinking": "", "signature": ""}, deltas
        case ToolCall():
            text = part.input if isinstance(part.input, str) else json.dumps(part.input)
            halves = (text[: len(text) // 2], text[len(text) // 2 :])
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
            return {"type": "tool_use", "id": part.id or call_id, "name": part.name, "input": {}}, deltas
        case Compaction():
            deltas = [{"type": "compaction_delta", "content": part.summary, "encrypted_content": "sealed"}]
            return {"type": "compaction", "content": None}, deltas
        case Block():
            return dict(part.content), []


def encode_event(event: Mapping[str, Any], provider: str) -> bytes:
    # Text goes as raw UTF-8, as the API sends it. Half of a surrogate pair can only go as an escape.
    data = json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    if provider == "bedrock":
        return _aws_frame(
            {":message-type": "event", ":event-type": "chunk"}, {"bytes": base64.b64encode(data).decode()}
        )
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), data)


def encode_error(kind: str, provider: str) -> bytes:
    name, aws_name = _STREAM_ERRORS[kind]
    if provider == "bedrock":
        return _aws_frame({":message-type": "exception", ":exception-type": aws_name}, {"message": "Scripted."})
    return encode_event({"type": "error", "error": {"type": name, "message": "Scripted."}}, provider)


def _aws_frame(headers: dict[str, str], payload: Json) -> bytes:
    string_type = 7
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", string_type, len(value)) + value.encode()
        for name, value in {**headers, ":content-type": "application/json"}.items()
    )
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(head) + len(body), len(head))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + head + body
    return frame + struct.pack(">I", zlib.crc32(frame))
