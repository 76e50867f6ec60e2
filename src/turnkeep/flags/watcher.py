"""Keeps the override keys in memory, so that a request costs no round trip to Redis."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from turnkeep.contracts.telemetry import Fault, FaultKind, Scope, Telemetry
from turnkeep.flags.rules import Rule
from turnkeep.store.overrides import OverrideStore

POLL_SECONDS = 0.2
REMINDER_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Reading:
    rule: Rule | None = None
    """The last good reading, which is the one in force."""
    value: str | None = None
    fault: FaultKind | None = None


async def read_overrides(store: OverrideStore, surfaces: Sequence[str]) -> dict[str, Reading]:
    """What a gateway that started now would go by."""
    readings = {}
    for surface, value in (await store.read(surfaces)).items():
        if value is None or (rule := Rule.parse(value)):
            readings[surface] = Reading(None if value is None else rule, value)
        else:
            readings[surface] = Reading(Rule.parse(await store.last_good(surface) or ""), value, "override_invalid")
    return readings


class OverrideWatcher:
    def __init__(self, store: OverrideStore, surfaces: Sequence[str], telemetry: Telemetry) -> None:
        self._store = store
        self._surfaces = surfaces
        self._telemetry = telemetry
        self.readings = dict.fromkeys(surfaces, Reading())
        self._has_read = asyncio.Event()
        self._known: set[str] = set()
        self._noted: dict[str, str | None] = {}
        self._remind_at = dict.fromkeys(surfaces, 0.0)

    async def rule(self, surface: str) -> Rule | None:
        if not self._has_read.is_set():
            # Redis was down at start-up. If it has just come back, a kill key in it must not be missed.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_read.wait(), 2 * POLL_SECONDS)
        return self.readings[surface].rule

    async def poll(self) -> None:
        try:
            readings = await read_overrides(self._store, self._surfaces)
        except Exception as error:
            for surface, last in self.readings.items():
                self._keep(surface, replace(last, fault="override_unreadable"), type(error).__name__)
            return
        for surface, reading in readings.items():
            if reading.fault and surface in self._known:
                reading = replace(reading, rule=self.readings[surface].rule)
            self._keep(surface, reading)
            self._known.add(surface)
        self._has_read.set()

    async def note_changes(self) -> None:
        """Put changes in the audit trail. Apart from `poll`, so that a slow write never holds up a reading."""
        for surface, reading in list(self.readings.items()):
            if reading.fault == "override_unreadable" or self._noted.get(surface, ...) == reading.value:
                continue
            if reading.fault:
                await self._store.notice(surface)
            else:
                await self._store.notice_valid(surface, reading.value)
            self._noted[surface] = reading.value

    def _keep(self, surface: str, reading: Reading, error_class: str | None = None) -> None:
        last, self.readings[surface] = self.readings[surface], reading
        if reading.fault and (reading != last or time.monotonic() >= self._remind_at[surface]):
            self._remind_at[surface] = time.monotonic() + REMINDER_SECONDS
            self._telemetry.emit(Fault(Scope(surface), reading.fault, error_class))
