"""Somewhere for jobs' results to go before the app has a receiver of its own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from turnkeep.cli.output import safe
from turnkeep.testing.processes import HOST


class _Printer(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        print(f"Callback: {safe(body.decode(errors='replace'))}", flush=True)
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def printing_receiver() -> Iterator[str]:
    """Gives its URL."""
    with ThreadingHTTPServer((HOST, 0), _Printer) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/callback"
        finally:
            server.shutdown()
