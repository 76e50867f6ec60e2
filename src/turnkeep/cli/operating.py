"""What `turnkeep flags` and `turnkeep canary` share."""

import asyncio
import gc
import getpass
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

import typer
from redis.asyncio import Redis

from turnkeep.bootstrap.switch import open_deployment
from turnkeep.cli.output import print_json, safe
from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.flags.switchboard import Switchboard
from turnkeep.store.fleet import FleetStore
from turnkeep.store.keys import Keys
from turnkeep.store.overrides import OverrideStore

Surface = Annotated[str, typer.Argument(help="chat, or a job's name.")]
AnySurface = Annotated[str | None, typer.Argument(help="chat, or a job's name. By default, all that are served.")]
Reason = Annotated[str, typer.Option("--reason", "-m", help="Why, for the audit trail.")]
Force = Annotated[bool, typer.Option("--force", help="Accept a surface that no live gateway serves.")]


@dataclass(frozen=True, slots=True)
class Deployment:
    redis: Redis
    keys: Keys
    overrides: OverrideStore
    switchboard: Switchboard

    async def surfaces(self, typed: str | None) -> list[str]:
        return [await self.surface(typed, force=True)] if typed else await self.switchboard.served() or [CHAT]

    async def surface(self, typed: str, *, force: bool) -> str:
        """A misspelt kill must not look as if it had worked."""
        surface, served = typed.strip().lower(), await self.switchboard.served()
        if not served:
            self.warn_of_no_gateway()
        elif surface not in served and not force:
            raise Refusal(
                "not_found", f"No live gateway serves {typed!r}, only {', '.join(served)}. Check it, or add --force."
            )
        return surface

    def warn_of_no_gateway(self) -> None:
        typer.echo(
            f"No gateway of the deployment {self.keys.deployment!r} is live on this Redis. "
            "If one should be, check REDIS_URL, TURNKEEP_ENV and TURNKEEP_DEPLOYMENT.",
            err=True,
        )


def operate(action: Callable[[Deployment], Awaitable[Json]]) -> Json:
    async def connected() -> Json:
        async with open_deployment() as (redis, keys):
            overrides = OverrideStore(redis, keys)
            return await action(Deployment(redis, keys, overrides, Switchboard(overrides, FleetStore(redis, keys))))

    # The process is about to end, and collecting its modules on the way out takes longer than the command.
    gc.freeze()
    return asyncio.run(connected())


def actor() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):
        # A container's user often has no name.
        return socket.gethostname()


def show(result: Json, as_json: bool, describe: Callable[[Json], None]) -> None:
    (print_json if as_json else describe)(result)


def say(line: str = "") -> None:
    print(safe(line))
