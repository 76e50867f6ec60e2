"""From what an operator pasted to the one run that it names."""

import asyncio
import re
from collections.abc import Collection, Iterable
from urllib.parse import unquote

from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.runs import RunRecord, RunRef
from turnkeep.runs.desk.summary import exists, summary
from turnkeep.store.keys import member
from turnkeep.store.opened import Store
from turnkeep.store.run_index import RunIndex

LONGEST = 4096
MOST_CANDIDATES = 20

_LABEL = re.compile(r"""^["']?(?:x-run-id|run_id|execution_id|run|execution)["']?[\s:=]+""", re.IGNORECASE)
_WRAPPING = "\"'`<>“”‘’,;. \t\r\n"  # noqa: RUF001
_FULL_NAME = re.compile(r"([\w-]+)/(.*)/([^/]+)")
_WORKFLOW_ID = re.compile(r"[\w.-]+:[\w-]+:[0-9a-f]{12}:(?P<run_id>[^:]+):(?P<token>[^:]+)")


async def find_run(store: Store, surfaces: Collection[str], pasted: str, user_id: str | None = None) -> RunRecord:
    """Takes a run or execution id, `surface/owner/id`, or a workflow id. A part of one could be another run."""
    if not 0 < len(pasted.strip()) <= LONGEST or not pasted.strip().isprintable():
        raise Refusal("invalid_request", f"A run id is one line of up to {LONGEST} characters.")
    # The text as it stands comes first, since an id may itself end in a full stop.
    for text in dict.fromkeys([pasted.strip(), _LABEL.sub("", pasted.strip()).strip(_WRAPPING)]):
        match await _named_by(store, surfaces, text, user_id):
            case [record]:
                return record
            case [_, _, *_] as records:
                raise _ambiguous(text, records)
    whose = f" of the user {user_id!r}" if user_id else ""
    raise Refusal("not_found", f"No run{whose} has the id {text[:200]!r}. It may have expired.")


async def _named_by(store: Store, surfaces: Collection[str], text: str, user_id: str | None) -> list[RunRecord]:
    async def read(refs: Iterable[RunRef]) -> list[RunRecord]:
        records = await asyncio.gather(*map(store.runs.get, refs))
        return [record for record in records if record and exists(record) and user_id in (None, record.user_id)]

    if (full := _FULL_NAME.fullmatch(text)) and (named := await read([RunRef(*map(unquote, full.groups()))])):
        return named
    index = RunIndex(store.database)
    if workflow := _WORKFLOW_ID.fullmatch(text):
        records = await read(await index.with_id(surfaces, unquote(workflow["run_id"]), most=1000))
        # A turn that resumed after an approval has a new token, so its earlier workflows have only the id to go by.
        return [record for record in records if record.token == workflow["token"]] or records[:MOST_CANDIDATES]
    if user_id is None:
        return await read(await index.with_id(surfaces, text, most=MOST_CANDIDATES))
    jobs = await index.with_id([surface for surface in surfaces if surface != CHAT], text, most=1000)
    return await read([RunRef(CHAT, user_id, text), *jobs] if CHAT in surfaces else jobs)


def _ambiguous(text: str, records: list[RunRecord]) -> Refusal:
    records = sorted(records, key=lambda record: -record.created_at)[:MOST_CANDIDATES]
    count = f"At least {len(records)}" if len(records) == MOST_CANDIDATES else str(len(records))
    names = ", ".join(member(record.ref) for record in records)
    return Refusal(
        "conflict",
        f"The id {text[:200]!r} is ambiguous. {count} runs have it, so name one in full: {names}",
        details={"candidates": [summary(record) for record in records]},
    )
