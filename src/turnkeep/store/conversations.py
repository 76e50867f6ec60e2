"""Reading and erasing conversations. Turns are added by the claim and by `finish`."""

import asyncio
from dataclasses import dataclass

from turnkeep.contracts.errors import StateLost
from turnkeep.store import scripts
from turnkeep.store.database import Database
from turnkeep.store.messages import StoredMessage, branch
from turnkeep.store.records import as_dict


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    title: str
    created_at: int
    updated_at: int
    head: str
    live_run_id: str | None


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys = database.keys

    async def get(self, user_id: str, conversation_id: str) -> Conversation | None:
        key = self._keys.conversation(user_id, conversation_id).record
        stored = as_dict(await self._database.pipe.call("HGETALL", key))
        if not stored:
            return None
        created, updated = int(stored["created"]), int(stored["updated"])
        return Conversation(conversation_id, stored["title"], created, updated, stored["head"], stored.get("live"))

    async def page(self, user_id: str, *, offset: int, limit: int) -> list[Conversation]:
        """Most recently changed first."""
        listing, call = self._keys.conversations(user_id), self._database.pipe.call
        while True:
            ids = [name.decode() for name in await call("ZREVRANGE", listing, offset, offset + limit - 1)]
            found = await asyncio.gather(*(self.get(user_id, each) for each in ids))
            expired = [each for each, conversation in zip(ids, found, strict=True) if conversation is None]
            if not expired:
                return [conversation for conversation in found if conversation]
            await call("ZREM", listing, *expired)

    async def messages(self, user_id: str, conversation_id: str, head: str) -> list[StoredMessage]:
        """The branch that ends at `head`. Raises `StateLost` if it is no longer there."""
        keys, call = self._keys.conversation(user_id, conversation_id), self._database.bulk.call
        flats = await asyncio.gather(call("HGETALL", keys.messages), call("HGETALL", keys.attachments))
        stored, attachments = (dict(zip(flat[::2], flat[1::2], strict=True)) for flat in flats)
        try:
            return await branch(stored, head, attachments)
        except KeyError:
            raise StateLost from None

    async def erase(self, user_id: str, conversation_id: str) -> str | None:
        """Returns the id of a live run that must be ended first, if there is one."""
        keys = self._keys.conversation(user_id, conversation_id)
        reply = await self._database.pipe.run(scripts.ERASE, keys, conversation_id, self._keys.chat_runs(user_id))
        return reply and reply.decode()  # type: ignore[no-any-return]
