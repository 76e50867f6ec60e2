"""Real Redis and Temporal servers on loopback, for `turnkeep dev` and for tests."""

import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from turnkeep.contracts.errors import SetupError
from turnkeep.testing.processes import HOST, Child, free_port, is_listening
from turnkeep.testing.programs import find_program

START_SECONDS = 90


class Server(ABC):
    """A context manager. After `stop` or `kill`, `start` brings it back on the same port with the same data."""

    name: str

    def __init__(self, data_dir: Path | str, port: int | None) -> None:
        self.data_dir = Path(data_dir).absolute()
        self.log = self.data_dir / f"{self.name.lower()}.log"
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self._child: Child | None = None

    @abstractmethod
    def _command(self) -> list[object]: ...

    @abstractmethod
    def _answers(self) -> bool: ...

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.exit_code is None

    def start(self) -> None:
        """Return once the server answers."""
        if self.running:
            return
        self.data_dir.mkdir(parents=True, exist_ok=True)
        self.log.write_bytes(b"")
        self._child = Child(self._command(), log=self.log, cwd=self.data_dir)
        deadline = time.monotonic() + START_SECONDS
        try:
            while not self._answers():
                if not self.running or time.monotonic() > deadline:
                    tail = self.log.read_text(errors="replace")[-2000:]
                    raise SetupError(f"{self.name} did not start. The end of {self.log}:\n{tail}")
                time.sleep(0.02)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        if self._child:
            self._child.stop()

    def kill(self) -> None:
        if self._child:
            self._child.kill()

    def freeze(self) -> None:
        self._started().send(signal.SIGSTOP)

    def thaw(self) -> None:
        self._started().send(signal.SIGCONT)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _started(self) -> Child:
        if self._child is None:
            raise SetupError(f"{self.name} has not been started.")
        return self._child


class RedisServer(Server):
    """Redis that keeps every write it acknowledges. `options` are further redis-server arguments, and win."""

    name = "Redis"

    def __init__(self, data_dir: Path | str, *, port: int | None = None, options: Sequence[object] = ()) -> None:
        super().__init__(data_dir, port)
        self.url = f"redis://{self.address}"
        self._options = options

    def _command(self) -> list[object]:
        return [
            find_program("redis-server"),
            *("--bind", HOST, "--port", self.port, "--dir", self.data_dir, "--save", ""),
            *("--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction"),
            *self._options,
        ]

    def _answers(self) -> bool:
        try:
            with socket.create_connection((HOST, self.port), timeout=1) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(64).startswith((b"+PONG", b"-NOAUTH"))
        except OSError:
            return False


class TemporalServer(Server):
    """Temporal's development server, on SQLite. `options` are further `temporal server start-dev` arguments."""

    name = "Temporal"

    def __init__(
        self,
        data_dir: Path | str,
        *,
        port: int | None = None,
        ui: bool = False,
        ui_port: int | None = None,
        options: Sequence[object] = (),
    ) -> None:
        super().__init__(data_dir, port)
        self.ui_port = (ui_port or free_port()) if ui else None
        self.ui_url = f"http://{HOST}:{self.ui_port}" if ui else None
        self._options = options

    def _cli(self, *arguments: object) -> list[str]:
        # The user's own Temporal profile may name another server.
        command = (find_program("temporal"), *arguments, "--disable-config-env", "--disable-config-file")
        return [str(part) for part in command]

    def _command(self) -> list[object]:
        return [
            *self._cli("server", "start-dev"),
            *("--ip", HOST, "--port", self.port, "--http-port", free_port(), "--metrics-port", free_port()),
            *(("--ui-port", self.ui_port) if self.ui_port else ("--headless",)),
            *("--db-filename", self.data_dir / "temporal.db"),
            *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"),
            *("--dynamic-config-value", "system.enableEagerWorkflowStart=true"),
            *("--dynamic-config-value", "system.enableActivityEagerExecution=true"),
            # The UI's update notice comes from this check too.
            *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
            *self._options,
        ]

    def _answers(self) -> bool:
        if not is_listening(self.port):
            return False
        probe = self._cli("workflow", "count", "--address", self.address, "--command-timeout", "5s")
        return subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
