"""Pages of recent runs."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass

from turnkeep.contracts.dispatch import Path
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Status
from turnkeep.contracts.runs import RunRecord, RunRef
from turnkeep.runs.desk.summary import exists, status_of, summary
from turnkeep.store.keys import ref_of
from turnkeep.store.opened import Store
from turnkeep.store.run_index import Place, RunIndex

LARGEST_PAGE = 500
MOST_EXAMINED = 2000
"""Runs that one page looks at. A filter that few runs pass gives a short page and a cursor, never a long wait."""
READ_AT_ONCE = 50

_CURSOR = re.compile(r"(\d{1,15}):([\w%./~-]+)", re.ASCII)


@dataclass(frozen=True, slots=True)
class Filter:
    status: Status | None = None
    path: Path | None = None
    user_id: str | None = None

    def may_pass(self, ref: RunRef) -> bool:
        return not (self.user_id and ref.is_chat) or ref.owner == self.user_id

    def passes(self, record: RunRecord) -> bool:
        return (
            exists(record)
            and self.status in (None, status_of(record))
            and self.path in (None, record.path)
            and self.user_id in (None, record.user_id)
        )


async def list_runs(store: Store, surfaces: Collection[str], wanted: Filter, limit: int, cursor: str | None) -> Json:
    """Newest first. `next` is the cursor of the following page, and `searched_to` the time that this one reaches."""
    runs: list[Json] = []
    examined = 0
    async for place, record in _candidates(store, surfaces, wanted, _place(cursor) if cursor else None):
        examined += 1
        if record and wanted.passes(record):
            runs.append(summary(record))
        if len(runs) == limit or examined == MOST_EXAMINED:
            return {"runs": runs, "next": f"{place.at}:{place.name.decode()}", "searched_to": place.at / 1000}
    return {"runs": runs, "next": None, "searched_to": None}


async def _candidates(
    store: Store, surfaces: Collection[str], wanted: Filter, before: Place | None
) -> AsyncIterator[tuple[Place, RunRecord | None]]:
    live = wanted.status in ("running", "waiting")
    async for batch in RunIndex(store.database).newest(
        surfaces, before=before, chat_user=wanted.user_id, unsettled=live
    ):
        for start in range(0, len(batch), READ_AT_ONCE):
            refs = {place: ref_of(place.name) for place in batch[start : start + READ_AT_ONCE]}
            worth_reading = [place for place, ref in refs.items() if wanted.may_pass(ref)]
            read = await asyncio.gather(*(store.runs.get(refs[place]) for place in worth_reading))
            records = dict(zip(worth_reading, read, strict=True))
            for place in refs:
                yield place, records.get(place)


def _place(cursor: str) -> Place:
    if not (parts := _CURSOR.fullmatch(cursor.strip())):
        raise Refusal("invalid_request", "That is not a cursor. Use the one that came with the previous page.")
    return Place(int(parts[1]), parts[2].encode())
