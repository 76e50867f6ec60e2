"""The servers and processes under measurement, all on loopback and with the default durability."""

import asyncio
import base64
import os
import secrets
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp
import psutil

from benchmarks.client import Client, until
from turnkeep.testing.processes import HOST, Child, free_port, is_listening
from turnkeep.testing.servers import RedisServer, TemporalServer

ROOT = Path(__file__).parents[1]
APP = "benchmarks.app:app"
INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "XDG_CACHE_HOME")
"""Nothing else, so that no variable can point a benchmark at something real."""


def bare_environment() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return inherited | {"AWS_EC2_METADATA_DISABLED": "true", "TEMPORAL_CONFIG_FILE": os.devnull}


def cpu_seconds(pids: list[int]) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


class Deployment(Client):
    pids: dict[str, list[int]]
    env: dict[str, str]

    @contextmanager
    def metered(self, count: int) -> Iterator[dict[str, float]]:
        """Afterwards the dict holds the CPU that each part spent, for one of `count` units of work."""
        spent: dict[str, float] = {}
        before = {name: cpu_seconds(pids) for name, pids in self.pids.items()}
        yield spent
        for name, pids in self.pids.items():
            spent[f"{name}_cpu_ms"] = (cpu_seconds(pids) - before[name]) * 1000 / count

    @property
    def rss_mb(self) -> float:
        return psutil.Process(self.pids["turnkeep"][0]).memory_info().rss / 1e6


class Rig(ExitStack):
    def __init__(self, folder: Path, settings: dict[str, str]) -> None:
        super().__init__()
        self._settings = settings
        self.folder = folder
        self.redis = RedisServer(folder / "redis")
        self.temporal = TemporalServer(folder / "temporal")
        self._model_port = free_port()
        self.model_url = f"http://{HOST}:{self._model_port}"

    async def start(self) -> None:
        self.callback(self.spawn("benchmarks.model", self._model_port, env=bare_environment()).kill)
        for server in (self.redis, self.temporal):
            self.callback(server.kill)
            server.start()
        await until(lambda: is_listening(self._model_port))

    def spawn(self, module: str, *arguments: object, env: dict[str, str], log: Path | None = None) -> Child:
        # In an empty folder, where no command finds a .env file.
        command, log = [sys.executable, "-m", module, *arguments], log or self.folder / "log"
        return Child(command, env=env | {"PYTHONPATH": str(ROOT)}, cwd=self.folder, log=log)

    @asynccontextmanager
    async def deploy(self, *, workers: int = 0, **settings: object) -> AsyncIterator[Deployment]:
        """A fresh deployment: one `serve` process, or with `workers` a gateway and that many workers."""
        name, port = f"bench-{secrets.token_hex(4)}", free_port()
        env = bare_environment() | {
            "REDIS_URL": self.redis.url,
            "TEMPORAL_ADDRESS": self.temporal.address,
            "TURNKEEP_DEPLOYMENT": name,
            "ANTHROPIC_BASE_URL": self.model_url,
            "ANTHROPIC_API_KEY": "stand-in",
            "TURNKEEP_CALLBACK_URL": f"{self.model_url}/callbacks",
            "TURNKEEP_CALLBACK_SECRET": "whsec_" + base64.b64encode(secrets.token_bytes(24)).decode(),
            **{key: secrets.token_hex(24) for key in Client.CREDENTIALS},
            **self._settings,
            **{key: str(value) for key, value in settings.items()},
        }
        log = self.folder / f"{name}.log"
        commands = [("serve", APP, "--host", HOST, "--port", port, *["--no-worker"][:workers])]
        children = [self.spawn("turnkeep", *each, env=env, log=log) for each in commands + [("worker", APP)] * workers]

        def is_up() -> bool:
            if any(child.exit_code is not None for child in children):
                raise RuntimeError(f"Turnkeep did not start:\n{log.read_text()[-2000:]}")
            return is_listening(port) and log.read_text().count("worker_started") >= max(workers, 1)

        try:
            await until(is_up)
            connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(sock_read=120)
            async with aiohttp.ClientSession(connector=connector, timeout=timeout) as http:
                deployment = Deployment(http, f"http://{HOST}:{port}", env)
                deployment.env = env
                deployment.pids = {"turnkeep": [child.pid for child in children]}
                deployment.pids |= {"redis": [self.redis.pid], "temporal": [self.temporal.pid]}
                await asyncio.gather(*(deployment.turn() for _ in range(4)))  # warms it up
                yield deployment
                if deployment.shed:
                    print(f"\n{deployment.shed} requests got 503 and were sent again.", file=sys.stderr)
        finally:
            for child in children:
                child.kill()


class Stopwatch:
    def __init__(self) -> None:
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began
