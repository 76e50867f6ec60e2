"""Child processes that never outlive their parent, and ports for them."""

import os
import random
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

HOST = "127.0.0.1"

# Below the range that the system gives to outgoing connections, so that a port stays free across a restart.
_PORTS = range(10_000, 32_000)
_handed_out: set[int] = set()

# `read` ends when the parent's end of the pipe closes, however the parent died.
_TETHER = 'read _; kill -s TERM -- "-$0"; kill -s CONT -- "-$0"'


def port_is_free(port: int, host: str = HOST) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(_PORTS)
        if port not in _handed_out and port_is_free(port):
            _handed_out.add(port)
            return port


class Child:
    """A program in a process group of its own, so that Ctrl-C reaches only the parent, which stops things in order.

    Its output goes to the file `log`, or to the parent's own output without one.
    """

    def __init__(
        self,
        command: Sequence[object],
        *,
        log: Path | None = None,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        output = log.open("ab") if log else None
        try:
            self._process = subprocess.Popen(
                [str(part) for part in command],
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        finally:
            if output:
                output.close()
        self.pid = self._process.pid
        self._tether = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def exit_code(self) -> int | None:
        """None while it runs."""
        if self._process.poll() is not None:
            self._untether()
        return self._process.returncode

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def wait(self, timeout: float | None = None) -> int:
        code = self._process.wait(timeout)
        self._untether()
        return code

    def stop(self, grace: float = 10) -> None:
        """Ask it to end, and kill it after `grace` seconds."""
        self.send(signal.SIGTERM)
        self.send(signal.SIGCONT)
        try:
            self.wait(grace)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        if self.exit_code is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self.wait()

    def _untether(self) -> None:
        if self._tether.returncode is None:
            self._tether.kill()
            self._tether.communicate()
