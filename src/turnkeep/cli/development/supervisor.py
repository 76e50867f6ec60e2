"""Keeps a `turnkeep serve` running the latest code."""

import os
import sys
from http.client import HTTPConnection, HTTPException
from importlib.util import cache_from_source
from pathlib import Path

from watchfiles import Change, PythonFilter, watch

from turnkeep.cli.development.banner import banner, model_line
from turnkeep.cli.development.stack import Stack
from turnkeep.cli.environment import DOTENV
from turnkeep.cli.output import safe
from turnkeep.contracts.errors import SetupError
from turnkeep.testing.processes import HOST, Child

TICK_MILLISECONDS = 100


class Supervisor:
    def __init__(self, stack: Stack, app: str | None) -> None:
        self._stack = stack
        self._app = app
        self._child: Child | None = None
        self._ready = False
        self._has_served = False
        self._is_code = PythonFilter(ignore_paths=[stack.data_dir])

    def run(self) -> int:
        """Runs until interrupted. If the very first start fails, it returns the gateway's exit status."""
        ticks = watch(
            Path.cwd(),
            watch_filter=self._matters,
            recursive=self._app is not None,  # the demo may be started anywhere, even in a huge home folder
            rust_timeout=TICK_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        next(ticks)  # From here on no edit is missed.
        had_terminal = sys.stdout.isatty()
        _say("Starting...")
        try:
            self._start()
            for changes in ticks:
                if had_terminal and not sys.stdout.isatty():
                    break  # The terminal has closed. Under `make` alone, no SIGHUP says so.
                if changes:
                    self._reload([Path(path) for _, path in changes])
                elif self._child and (status := self._child.exit_code) is not None:
                    if not self._has_served:
                        return status if status > 0 else 1
                    self._after_exit(status)
                elif self._child and not self._ready and self._answers():
                    self._announce()
            return 0
        finally:
            self._stop()

    def _matters(self, change: Change, path: str) -> bool:
        return self._is_code(change, path) or Path(path) == DOTENV.absolute()

    def _start(self) -> None:
        self._stack.prepare()
        self._ready = False
        app = [self._app] if self._app else []
        command = [sys.executable, "-m", "turnkeep", "serve", *app, "--host", HOST, "--port", self._stack.port]
        self._child = Child(command, env={"PYTHONUNBUFFERED": "1", **self._stack.variables})

    def _stop(self) -> None:
        if self._child:
            self._child.stop()
            self._child = None

    def _reload(self, paths: list[Path]) -> None:
        _say(f"{os.path.relpath(min(paths))} changed. Reloading...")
        self._stop()
        for path in paths:
            # Python would trust its bytecode after an edit of the same length within the same second.
            Path(cache_from_source(path)).unlink(missing_ok=True)
        self._restart()

    def _after_exit(self, status: int) -> None:
        self._child = None
        if self._ready:
            _say(f"The gateway ended with status {status}. Starting it again...")
            self._restart()
        else:
            _say("The app did not start. Fix the error above and save, and it will reload.")

    def _restart(self) -> None:
        try:
            self._start()
        except SetupError as error:
            _say(f"Error: {error}\nFix it and save, and the app will reload.")

    def _announce(self) -> None:
        _say(f"Reloaded. Model: {model_line(self._stack)}" if self._has_served else banner(self._stack, self._app))
        self._ready = self._has_served = True

    def _answers(self) -> bool:
        connection = HTTPConnection(HOST, self._stack.port, timeout=2)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()


def _say(text: str) -> None:
    print(safe(text, multiline=True), flush=True)
