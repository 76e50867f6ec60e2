"""A stand-in for a hosted HTTP service."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import wait_until
from turnkeep.testing.processes import HOST


@dataclass
class Recorded:
    method: str
    path: str
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    status: int = 200
    body: object = field(default_factory=dict)
    """Bytes as they are, anything else as JSON."""
    headers: dict = field(default_factory=dict)


class Recorder:
    """Records requests in `.requests`. It answers with what `script` queued, then with `.reply`.

    A reply is a status, a `Reply`, or a function from the `Recorded` request to either.
    """

    def __init__(self, reply=200):
        self.reply = reply
        self.requests = []
        self._script = deque()
        self._answering = threading.Event()
        self._answering.set()
        self._server = _Server((HOST, 0), _Handler)
        self._server.recorder = self
        self.url = f"http://{HOST}:{self._server.server_port}"

    def script(self, *replies):
        self._script.extend(replies)

    def hang(self):
        """Record requests, but answer none until `release`."""
        self._answering.clear()

    def release(self):
        self._answering.set()

    def wait_for(self, count=1, timeout=30):
        wait_until(lambda: len(self.requests) >= count, timeout, message=f"{count} requests")
        return list(self.requests)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        self.requests.append(request)
        self._answering.wait()
        try:
            reply = self._script.popleft()
        except IndexError:
            reply = self.reply
        reply = reply(request) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, int) else reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.recorder.answer(Recorded(self.command, self.path, self.headers, sent))
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in (
                {"Content-Type": "application/json", "Content-Length": len(body)} | reply.headers
            ).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass
