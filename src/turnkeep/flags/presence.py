"""Tells the fleet what this gateway sees."""

import os
import socket
import time
from collections.abc import Collection, Mapping
from uuid import uuid4

from turnkeep.contracts.dispatch import Environment
from turnkeep.contracts.jsonio import Json
from turnkeep.flags.rules import Rule
from turnkeep.flags.watcher import OverrideWatcher
from turnkeep.store.fleet import FleetStore, GatewayView

HEARTBEAT_SECONDS = 2


class Presence:
    def __init__(
        self,
        fleet: FleetStore,
        watcher: OverrideWatcher,
        *,
        env: Environment,
        posthog: bool,
        internal_users: Collection[str],
        defaults: Mapping[str, Rule],
    ) -> None:
        self._fleet = fleet
        self._watcher = watcher
        self._env = env
        self._posthog = posthog
        self._internal_users = sorted(internal_users)
        self._defaults = defaults
        # Containers can share both a host name and a process id.
        self._name = f"{socket.gethostname()}:{os.getpid()}:{uuid4().hex[:4]}"
        self._published: dict[str, Json] = {}
        self._published_at = 0.0

    async def publish(self) -> None:
        """Writes only after a change, or when a heartbeat is due."""
        surfaces: dict[str, Json] = {
            surface: {
                "override": reading.rule and str(reading.rule),
                "default": str(self._defaults[surface]),
                "fault": reading.fault,
            }
            for surface, reading in self._watcher.readings.items()
        }
        now = time.time()
        if surfaces != self._published or abs(now - self._published_at) >= HEARTBEAT_SECONDS:
            view = GatewayView(self._name, now, self._env, self._posthog, self._internal_users, surfaces)
            await self._fleet.publish(view)
            self._published, self._published_at = surfaces, now

    async def withdraw(self) -> None:
        await self._fleet.withdraw(self._name)
