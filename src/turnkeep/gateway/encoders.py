"""Speaking another SSE protocol over the one frame stream."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from fastapi import Response
from starlette.types import Message, Receive, Scope, Send

from turnkeep.contracts import frames, jsonio
from turnkeep.contracts.frames import Frame
from turnkeep.contracts.runs import RunRecord
from turnkeep.gateway.streams import Streams


def sse_event(data: object, *, event: str | None = None, id: int | None = None) -> bytes:
    """One server-sent event, with `data` as JSON."""
    if event and ("\n" in event or "\r" in event):
        raise ValueError("An event's name cannot hold a line break.")
    head = ("" if id is None else f"id: {id}\n") + (f"event: {event}\n" if event else "")
    return b"%bdata: %b\n\n" % (head.encode(), jsonio.dumps(data))


class Encoder:
    """Turns frames into the bytes of your protocol. Override `encode`, and make a new one for each response."""

    headers: Mapping[str, str] = MappingProxyType({})
    finished = False
    """Set it to end the response before the run ends. The run carries on."""

    def encode(self, frame: Frame) -> bytes:
        raise NotImplementedError

    def encode_batch(self, batch: Sequence[Frame]) -> bytes:
        """Frames that arrived together."""
        return b"".join(map(self.encode, batch))

    def cut_short(self) -> bytes:
        """The last bytes of a response that ends before `done`, as it does when the server is stopping."""
        return b""


async def encoded_response(
    streams: Streams, record: RunRecord, encoder: Encoder, *, first: int = 0, just_claimed: bool = False
) -> Response:
    def encode(batch: bytes) -> bytes:
        body = encoder.encode_batch(list(frames.decode(batch)))
        encoder.finished |= frames.ends_stream(batch)
        return body

    response = await streams.respond(
        record, first=first, just_claimed=just_claimed, encode=encode, headers=encoder.headers
    )
    return response if response.status_code == 204 else _EndedByEncoder(response, encoder)


class _EndedByEncoder(Response):
    def __init__(self, stream: Response, encoder: Encoder) -> None:
        self.status_code, self.raw_headers, self.background = stream.status_code, stream.raw_headers, None
        self._stream = stream
        self._encoder = encoder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        encoder, ended = self._encoder, False

        async def send_until_finished(message: Message) -> None:
            nonlocal ended
            if ended:
                return
            if message["type"] == "http.response.body" and (encoder.finished or not message["more_body"]):
                # The server then reports a disconnect, which closes the reader.
                ended, tail = True, b"" if encoder.finished else encoder.cut_short()
                message = {**message, "body": message["body"] + tail, "more_body": False}
            await send(message)

        await self._stream(scope, receive, send_until_finished)
