"""The run store of one process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from turnkeep.contracts.tasks import Tasks
from turnkeep.store.claims import Claims
from turnkeep.store.conversations import Conversations
from turnkeep.store.database import Database, Lifetimes
from turnkeep.store.fences import Fences
from turnkeep.store.frames import Frames
from turnkeep.store.health import Health
from turnkeep.store.relay import Relay
from turnkeep.store.runs import Runs


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.relay = Relay(database)
        self.claims = Claims(database)
        self.runs = Runs(database)
        self.fences = Fences(database, self.relay)
        self.frames = Frames(database)
        self.conversations = Conversations(database)
        self.health = Health(database)


@asynccontextmanager
async def open_store(url: str, deployment: str, lifetimes: Lifetimes | None = None) -> AsyncIterator[Store]:
    """Uses three connections, however many runs and readers there are. Opens even when Redis is down."""
    store, background = Store(Database(url, deployment, lifetimes)), Tasks()
    background.spawn(store.relay.run())
    background.spawn(store.fences.keep_renewing())
    try:
        yield store
    finally:
        await background.cancel()
        await store.database.close()
