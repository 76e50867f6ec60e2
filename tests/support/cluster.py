"""Real `turnkeep` processes."""

import os
import signal
import sys
from pathlib import Path

import httpx2

from tests.support.environment import INTERNAL_TOKEN, JWT_SECRET, OPERATOR_TOKEN, isolate
from tests.support.waiting import wait_until
from turnkeep.testing.processes import HOST, Child, free_port

ROOT = Path(__file__).parents[2]
START_SECONDS = 90
WORKER_READY = "worker_started"

DEFAULTS = {
    "INTERNAL_API_TOKEN": INTERNAL_TOKEN,
    "TURNKEEP_OPERATOR_TOKEN": OPERATOR_TOKEN,
    "TURNKEEP_JWT_SECRET": JWT_SECRET,
    "PYTHONUNBUFFERED": "1",
}


def answers(url):
    try:
        return httpx2.get(url, timeout=2, verify=False, trust_env=False).status_code == 200
    except httpx2.TransportError:
        return False


class Process(Child):
    """`python -m turnkeep ARGUMENTS`, with its output in a file. It has `kill`, `stop`, `wait` and `exit_code` too."""

    def __init__(self, arguments, *, env, log, cwd=ROOT, port=None):
        super().__init__([sys.executable, "-m", "turnkeep", *arguments], env=env, log=log, cwd=cwd)
        self.log = log
        self.port = port
        self.url = f"http://{HOST}:{port}" if port else None

    @property
    def logs(self):
        return self.log.read_text(errors="replace")

    def wait_for(self, condition, timeout=START_SECONDS):
        """Wait for a condition, and fail at once if the process ends first."""

        def met():
            ended = self.exit_code is not None
            value = condition()
            assert value or not ended, f"The process ended with {self.exit_code}:\n{self.logs}"
            return value

        return wait_until(met, timeout, interval=0.05, message=f"{condition}; see {self.log}")

    def wait_for_log(self, text, timeout=START_SECONDS):
        self.wait_for(lambda: text in self.logs, timeout)

    def wait_ready(self):
        if self.url:
            self.wait_for(lambda: answers(f"{self.url}/readyz"))
        else:
            self.wait_for_log(WORKER_READY)
        return self

    def terminate(self):
        """Send SIGTERM, without waiting."""
        self.send(signal.SIGTERM)

    def freeze(self):
        self.send(signal.SIGSTOP)

    def thaw(self):
        self.send(signal.SIGCONT)


class Cluster:
    """Starts processes that share `env`, and kills them all on exit. A value of None unsets a variable.

    `app` is an import path from the repository's root, such as "tests.apps.slow:app". Without it the demo app runs.
    Pass `wait=False` to start several at once, then call `wait_ready` on each.
    """

    def __init__(self, log_dir, env=None, *, app=None):
        self.log_dir = Path(log_dir)
        self.log_dir.mkdir(parents=True, exist_ok=True)
        self.env = DEFAULTS | (env or {})
        self.app = app
        self.processes = []

    def serve(self, app=None, *, worker=True, env=None, port=None, wait=True):
        port = port or free_port()
        arguments = ["serve", *self._app(app), "--host", HOST, "--port", port, *([] if worker else ["--no-worker"])]
        process = self.run(*arguments, env=env, port=port)
        return process.wait_ready() if wait else process

    def worker(self, app=None, *, env=None, wait=True):
        process = self.run("worker", *self._app(app), env=env)
        return process.wait_ready() if wait else process

    def run(self, *arguments, env=None, cwd=ROOT, port=None):
        """Start any `turnkeep` command."""
        merged = isolate(dict(os.environ)) | self.env | (env or {})
        process = Process(
            arguments,
            env={name: str(value) for name, value in merged.items() if value is not None},
            log=self.log_dir / f"{len(self.processes)}-{arguments[0]}.log",
            cwd=cwd,
            port=port,
        )
        self.processes.append(process)
        return process

    def close(self):
        for process in self.processes:
            process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _app(self, app):
        return [app or self.app] if app or self.app else []
