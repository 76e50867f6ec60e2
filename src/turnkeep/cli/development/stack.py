"""Everything that the gateway needs around it on a developer's machine."""

import fcntl
import os
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

from turnkeep.cli.development.credentials import USER, kept_credentials
from turnkeep.cli.development.receiver import printing_receiver
from turnkeep.cli.environment import CONNECTIONS_FILE, project_variables, read_variables, write_variables
from turnkeep.contracts.errors import SetupError
from turnkeep.testing.processes import HOST, free_port, port_is_free
from turnkeep.testing.servers import RedisServer, TemporalServer

NAMES_A_MODEL = {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"}
NAMES_AN_AWS_ACCOUNT = {"AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL"}
NAMES_A_TEMPORAL = {"TEMPORAL_ADDRESS", "TEMPORAL_PROFILE"}
LEFTOVER_SECONDS = 15


class Stack:
    """Starts each service that the developer's own variables do not name, and stops them all on exit."""

    def __init__(self, data_dir: Path, port: int) -> None:
        self.data_dir = data_dir.absolute()
        self.port = port
        self.url = f"http://{HOST}:{port}"
        self.given: dict[str, str] = {}
        self.supplied: dict[str, str] = {}
        self.redis: RedisServer | None = None
        self.temporal: TemporalServer | None = None
        self._connections = self.data_dir / CONNECTIONS_FILE
        self._open = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as opening:
            self._lock_data_dir(opening)
            self._ports = read_variables(self.data_dir / "ports")
            if self._connections.exists():
                self._wait_for_leftovers()
            if not port_is_free(self.port):
                raise SetupError(f"Port {self.port} is not free. Stop what uses it, or choose another with --port.")
            opening.callback(self._connections.unlink, missing_ok=True)
            self._open = opening.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @property
    def variables(self) -> dict[str, str]:
        return self.supplied | self.given

    def prepare(self) -> None:
        """Read .env afresh, start what it leaves out, and tell other commands where everything is."""
        self.given = project_variables()
        defaults = {
            "TURNKEEP_ENV": "development",
            "TURNKEEP_URL": self.url,
            "TURNKEEP_PUBLIC_URL": self.url,
            "TURNKEEP_CHAT_PAGE": "1",
            "TURNKEEP_INTERNAL_USERS": USER,
            "TURNKEEP_DRAIN_SECONDS": "2",
            "TURNKEEP_CALLBACK_URL": self._receiver_url,
            **kept_credentials(self.data_dir / "credentials"),
            **self._redis_variables(),
            **self._temporal_variables(),
            **self._model_variables(),
        }
        self.supplied = {name: value for name, value in defaults.items() if name not in self.given}
        shared = {*defaults, "REDIS_URL", "TEMPORAL_ADDRESS", "TEMPORAL_NAMESPACE", "TURNKEEP_DEPLOYMENT"}
        write_variables(self._connections, {name: value for name, value in self.variables.items() if name in shared})

    def _redis_variables(self) -> dict[str, str]:
        if "REDIS_URL" in self.given:
            return {}
        if self.redis is None:
            self.redis = RedisServer(self.data_dir / "redis", port=self._usual_port("REDIS"))
            self._open.push(self.redis)
        self.redis.start()
        return {"REDIS_URL": self.redis.url}

    def _temporal_variables(self) -> dict[str, str]:
        if NAMES_A_TEMPORAL & self.given.keys():
            return {}
        if self.temporal is None:
            self.temporal = TemporalServer(
                self.data_dir / "temporal",
                port=self._usual_port("TEMPORAL"),
                ui=True,
                ui_port=self._usual_port("TEMPORAL_UI"),
                options=("--namespace", self.given.get("TEMPORAL_NAMESPACE", "default")),
            )
            self._open.push(self.temporal)
        self.temporal.start()
        # The developer's default profile may hold the key and namespace of another server.
        connection = {"TEMPORAL_ADDRESS": self.temporal.address, "TEMPORAL_CONFIG_FILE": os.devnull}
        return connection | {"TURNKEEP_TEMPORAL_UI_URL": str(self.temporal.ui_url)}

    def _model_variables(self) -> dict[str, str]:
        if NAMES_A_MODEL & self.given.keys():
            return {}
        if NAMES_AN_AWS_ACCOUNT & self.given.keys():
            return {name: value for name, value in self._stand_in.items() if name in NAMES_A_MODEL}
        return self._stand_in

    @cached_property
    def _stand_in(self) -> dict[str, str]:
        from turnkeep.testing.model import ScriptedModel

        return self._open.enter_context(ScriptedModel()).environment

    @cached_property
    def _receiver_url(self) -> str:
        return self._open.enter_context(printing_receiver())

    def _usual_port(self, name: str) -> int:
        """The same as last time where possible, so that bookmarks and shell history keep working."""
        if name not in self._ports or not port_is_free(int(self._ports[name])):
            self._ports[name] = str(free_port())
            write_variables(self.data_dir / "ports", self._ports)
        return int(self._ports[name])

    def _lock_data_dir(self, opening: ExitStack) -> None:
        try:
            if not self.data_dir.exists():
                self.data_dir.mkdir(mode=0o700, parents=True)
                (self.data_dir / ".gitignore").write_text("*\n")
            lock = opening.enter_context((self.data_dir / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"Another `turnkeep dev` uses {self.data_dir}. Stop it, or pass --data-dir.") from None
        except OSError as error:
            raise SetupError(f"Cannot keep data in {self.data_dir}: {error.strerror}. Pass --data-dir.") from None

    def _wait_for_leftovers(self) -> None:
        """The last `dev` was killed. Its servers are ending by themselves, and still have the data open."""
        ports = [self.port, *map(int, self._ports.values())]
        deadline = time.monotonic() + LEFTOVER_SECONDS
        while not all(map(port_is_free, ports)) and time.monotonic() < deadline:
            time.sleep(0.1)
