"""Writes log lines from a thread, so that a full pipe never stops the event loop."""

import threading
import time
from collections import deque
from contextlib import suppress
from typing import TextIO

from turnkeep.contracts.jsonio import dumps

BACKLOG_LINES = 20_000
GATHER_SECONDS = 0.05


class LineWriter:
    def __init__(self, stream: TextIO, backlog: int = BACKLOG_LINES) -> None:
        self._stream = stream
        self._backlog = backlog
        self._lines: deque[bytes] = deque()
        self._dropped = 0
        self._waiting = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._write_forever, name="turnkeep-logs", daemon=True)
        self._thread.start()

    def put(self, line: bytes) -> None:
        if len(self._lines) >= self._backlog:
            self._dropped += 1
            return
        self._lines.append(line)
        if not self._waiting.is_set():
            self._waiting.set()

    # The methods that structlog calls.
    debug = info = warning = error = critical = put

    def close(self, timeout: float = 1) -> None:
        self._closing = True
        self._waiting.set()
        self._thread.join(timeout)

    def _write_forever(self) -> None:
        while self._lines or not self._closing:
            self._waiting.wait()
            self._waiting.clear()
            lines = [self._lines.popleft() for _ in range(len(self._lines))]
            if self._dropped:
                lines.append(dumps({"event": "log_lines_dropped", "level": "warning", "count": self._dropped}))
                self._dropped = 0
            # There is nowhere left to report a closed stream. With its own buffer, a stuck write cannot hang exit.
            with suppress(OSError, ValueError), open(self._stream.fileno(), "wb", closefd=False) as output:
                output.write(b"".join(line + b"\n" for line in lines))
            time.sleep(GATHER_SECONDS)
