"""Reading runs, and moving them between phases from outside."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from turnkeep.contracts import jsonio
from turnkeep.contracts.dispatch import Path
from turnkeep.contracts.journal import Entry, Verdict
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Finished
from turnkeep.contracts.runs import FORMAT_VERSION, LIVE, Ending, Phase, RunRecord, RunRef, result_from_json
from turnkeep.store import scripts
from turnkeep.store.claims import START_MS, new_token
from turnkeep.store.database import Database
from turnkeep.store.keys import SHARDS, member, ref_of
from turnkeep.store.records import expect_record, parse_record
from turnkeep.store.run_index import RunIndex

SEALED = "sealed"
"""The fence of a sealed run. Anyone may finish it, and no executor can append."""

REVISIT_MS = 2000
DUE_PER_SHARD = 32

Answer = Literal["decided", "missing", "unknown", "answered", "over"]


@dataclass(frozen=True, slots=True)
class Due:
    now: int
    refs: list[RunRef]


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys = database.keys

    async def get(self, ref: RunRef) -> RunRecord | None:
        return parse_record(ref, await self._database.pipe.call("HGETALL", self._keys.run(ref).record))

    async def input(self, ref: RunRef) -> Json | None:
        stored = await self._database.bulk.call("GET", self._keys.run(ref).input)
        return stored and jsonio.loads(stored)  # type: ignore[no-any-return]

    async def result(self, ref: RunRef) -> Finished | None:
        stored = await self._database.bulk.call("GET", self._keys.run(ref).result)
        return result_from_json(jsonio.loads(stored)) if stored else None

    async def journal(self, ref: RunRef) -> list[Entry]:
        stored = await self._database.bulk.call("LRANGE", self._keys.run(ref).journal, 0, -1)
        return [jsonio.loads(entry) for entry in stored]

    async def recent(self, surface: str, *, since_ms: int = 0) -> AsyncIterator[RunRecord]:
        """Runs, newest first. Stop when you have enough: pages are read as they are needed."""
        async for batch in RunIndex(self._database).newest([surface], before=None, chat_user=None, unsettled=False):
            wanted = [ref_of(place.name) for place in batch if place.at >= since_ms]
            for record in await asyncio.gather(*map(self.get, wanted)):
                if record:
                    yield record
            if len(wanted) < len(batch):
                return

    async def update(
        self,
        ref: RunRef,
        phases: Collection[Phase],
        fields: Mapping[str, str | int],
        *,
        token: str | None = None,
        if_overdue: bool = False,
        restart_clock: bool = False,
        due_ms: int | None = None,
        keep_seconds: int | None = None,
        signal: bool = False,
    ) -> RunRecord | None:
        """Set stored fields if the run is in one of `phases`. Returns it as it then is, changed or not."""
        _, flat = await self._database.run_script(
            scripts.UPDATE,
            ref,
            phases=dict.fromkeys(phases, True),
            fields=fields,
            token=token,
            if_overdue=if_overdue,
            restart_clock=restart_clock,
            due_ms=due_ms,
            keep_seconds=keep_seconds,
            signal=signal,
        )
        return parse_record(ref, flat)

    async def confirm_start(
        self, record: RunRecord, workflow_run_id: str, *, due_ms: int, delay_ms: int = 0
    ) -> RunRecord | None:
        fields: dict[str, str | int] = {"phase": "started", "workflow_run": workflow_run_id}
        if delay_ms:
            fields["waited"] = record.waited_ms + delay_ms
        phases: tuple[Phase, ...] = ("claimed", "ready")
        return await self.update(record.ref, phases, fields, token=record.token, restart_clock=True, due_ms=due_ms)

    async def rearm(self, record: RunRecord, path: Path, source: str) -> RunRecord | None:
        """Give a run that is ready a new token, which kills every earlier attempt to resume it."""
        token = new_token()
        fields = {"token": token, "path": path, "source": source}
        armed = await self.update(record.ref, ["ready"], fields, token=record.token, due_ms=START_MS)
        return armed if armed and armed.token == token else None

    async def seal(
        self,
        ref: RunRef,
        ending: Ending,
        *,
        phases: Collection[Phase] = LIVE,
        token: str | None = None,
        if_overdue: bool = False,
    ) -> RunRecord | None:
        fields = {"phase": "sealed", "fence": SEALED, "ending": jsonio.dumps(ending.to_json()).decode()}
        return await self.update(
            ref, phases, fields, token=token, if_overdue=if_overdue, due_ms=REVISIT_MS, signal=True
        )

    async def seal_as_lost(
        self, ref: RunRef, ending: Ending, frame_count: int, last_known: RunRecord | None
    ) -> RunRecord:
        identity = {
            "v": FORMAT_VERSION,
            "stem": new_token(),
            "user": ref.owner,
            "fingerprint": last_known.fingerprint if last_known else "",
            "path": last_known.path if last_known else "workflow",
            "source": last_known.source if last_known else "",
        }
        _, flat = await self._database.run_script(
            scripts.LOSE,
            ref,
            identity=identity,
            ending=jsonio.dumps(ending.to_json()).decode(),
            frames=frame_count,
            due_ms=REVISIT_MS,
        )
        return expect_record(ref, flat)

    async def decide(self, ref: RunRef, verdict: Verdict, call_id: str | None) -> tuple[Answer, RunRecord | None]:
        """With no `call_id`, answer every approval whose time is up."""
        outcome, flat = await self._database.run_script(
            scripts.DECIDE,
            ref,
            call=call_id,
            verdict=verdict,
            nonce=new_token(),
            wait_ms=self._database.lifetimes.approval * 1000,
            due_ms=REVISIT_MS,
        )
        return outcome.decode(), parse_record(ref, flat)

    async def lease_outbox(self, ref: RunRef, holder: str, ms: int) -> RunRecord | None:
        """Keep others off an ended run's outbox entry for `ms`. Returns nothing while someone else has it."""
        outcome, flat = await self._database.run_script(
            scripts.UPDATE, ref, phases={"ended": True}, fields={"outbox_holder": holder}, lease_outbox=True, due_ms=ms
        )
        return parse_record(ref, flat) if outcome == b"changed" else None

    async def settle(self, ref: RunRef, *, done: bool, reports: bool = True) -> bool:
        """Returns true to the one caller that should report the run. `done` clears its outbox entry."""
        keys = self._keys.run(ref)
        # A job keeps its input, to be retried or delivered again.
        arguments = (new_token() if reports else "", member(ref), int(done), int(done and ref.is_chat))
        return bool(
            await self._database.pipe.run(scripts.SETTLE, (keys.record, keys.deadlines, keys.input), *arguments)
        )

    async def due(self) -> Due:
        """Runs whose deadline has passed. Each goes to one caller, and is due again after `REVISIT_MS`."""
        indexes = map(self._keys.deadlines, range(SHARDS))
        run = self._database.pipe.run
        replies = await asyncio.gather(*(run(scripts.DUE, [index], DUE_PER_SHARD, REVISIT_MS) for index in indexes))
        return Due(replies[-1][0], [ref_of(name) for _, names in replies for name in names])
