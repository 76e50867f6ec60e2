"""The limits that uvicorn's httptools protocol lacks. They hold before any route, and so before any credential."""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from turnkeep.contracts.errors import Refusal
from turnkeep.gateway.errors import refusal_response

MAX_HEAD_BYTES = 64 * 1024
HEAD_SECONDS = 10
"""From a request's first byte to the end of its headers. The rest of a body that was refused gets as long."""
MAX_PIPELINED = 16

_TOO_LARGE = Refusal("headers_too_large", f"The URL and headers are over the limit of {MAX_HEAD_BYTES:,} bytes.")
_TOO_SLOW = Refusal("request_timeout", "The headers arrived too slowly.", retryable=True)
_MALFORMED = Refusal("invalid_request", "The request is not valid HTTP.")


class BoundedHttp(HttpToolsProtocol):
    _head_bytes = 0
    """Since the last sign of progress, so that trailers and chunk extensions count too."""
    _in_body = False
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clear_deadline()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = MAX_HEAD_BYTES - self._head_bytes
            piece, data = data[:room], data[room:]
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._head_bytes >= MAX_HEAD_BYTES:
                self._refuse(_TOO_LARGE)
        if self._is_serving or self._deadline or self.transport.is_closing():
            return
        if self._head_bytes or self._in_body:
            self._deadline = self.loop.call_later(HEAD_SECONDS, self._refuse, _TOO_SLOW)
        else:
            self._idle()

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= MAX_PIPELINED:
            # uvicorn reads more after every response, so its queue would grow for as long as the client liked.
            raise ValueError("too many pipelined requests")
        self._clear_deadline()
        super().on_headers_complete()
        self._head_bytes, self._in_body = 0, True

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._clear_deadline()
        self._head_bytes, self._in_body = 0, False
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(_MALFORMED)

    @property
    def _is_serving(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _idle(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def _clear_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _refuse(self, refusal: Refusal) -> None:
        """Close the connection. The reason is sent only where it cannot be taken for part of another response."""
        if self.transport.is_closing():
            return
        is_its_turn = not (self.cycle.response_started or self.pipeline) if self._in_body else not self._is_serving
        if is_its_turn:
            response = refusal_response(refusal, headers={"connection": "close"})
            status = f"HTTP/1.1 {response.status_code} {HTTPStatus(response.status_code).phrase}".encode()
            self.transport.write(b"\r\n".join([status, *map(b": ".join, response.raw_headers), b"", response.body]))
        if self._is_serving:
            self.cycle.disconnected = True
        self.transport.close()
