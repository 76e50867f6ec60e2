"""Network chunks in, stream events out. The SDK's typed events cost several times as much for each delta."""

import base64
import json

import orjson

from turnkeep.contracts.jsonio import Json, dumps

_TEXT_FIELDS = ("text", "thinking", "partial_json")


class Decoder:
    """`feed` raises `ValueError` or `LookupError` when the stream is corrupt."""

    _half = ""

    def feed(self, chunk: bytes) -> list[Json]:
        raise NotImplementedError

    def _parse(self, payloads: list[bytes]) -> list[Json]:
        try:
            return list(map(orjson.loads, payloads))
        except orjson.JSONDecodeError:
            return [self._parse_with_surrogates(payload) for payload in payloads if payload.strip()]

    def _parse_with_surrogates(self, payload: bytes) -> Json:
        """Join an emoji that was split over two deltas. Any other half becomes U+FFFD."""
        event = json.loads(payload)
        delta = event.get("delta", {})
        for name in _TEXT_FIELDS:
            if text := delta.get(name):
                text = self._half + text
                self._half = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
                delta[name] = text.removesuffix(self._half)
        whole: Json = orjson.loads(dumps(event))
        return whole


class SseDecoder(Decoder):
    """The API puts each event on one `data` line, which also names its type."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []

    def feed(self, chunk: bytes) -> list[Json]:
        lines = chunk.split(b"\n")
        tail = lines.pop()
        if self._unfinished and lines:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        if tail:
            self._unfinished.append(tail)
        return self._parse([line[5:] for line in lines if line[:5] == b"data:"])


class EventStreamDecoder(Decoder):
    """Bedrock's binary framing. An exception frame becomes an `error` event that bears AWS's name for it."""

    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer, ParserError  # type: ignore[import-untyped]

        self._frames = EventStreamBuffer()
        self._corrupt = ParserError

    def feed(self, chunk: bytes) -> list[Json]:
        self._frames.add_data(chunk)
        payloads = []
        try:
            for frame in self._frames:
                headers = frame.headers
                if headers.get(":message-type", "event") != "event":
                    name = headers.get(":exception-type") or headers.get(":error-code")
                    error = {"type": name, "message": frame.payload.decode(errors="replace")}
                    payloads.append(dumps({"type": "error", "error": error}))
                elif headers.get(":event-type") == "chunk":
                    payloads.append(base64.b64decode(orjson.loads(frame.payload)["bytes"]))
        except self._corrupt as error:
            raise ValueError("corrupt event stream") from error
        return self._parse(payloads)
