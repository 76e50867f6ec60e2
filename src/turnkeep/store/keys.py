"""Every Redis key.

A user's keys share a hash tag with one shard of each index, so one script can change them all, even on a cluster.
Users' text is percent-encoded, so that it can neither collide with another key nor move the tag.
"""

import re
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from turnkeep.contracts.runs import RunRef

SHARDS = 16

PERMANENT = re.compile(
    r"""
    workflow-dispatch:.*
    | turnkeep:[^:]+:\{\d+\}:deadlines
    | turnkeep:[^:]+:\{\d+\}:user:[^:]*:conversations?(:.*)?
    | turnkeep:[^:]+:\{[a-z][^}]*\}:kept:.*
    """,
    re.VERBOSE,
)
"""The keys that may have no expiry. The test suite fails on any other."""


@lru_cache(maxsize=1024)
def escape(text: str) -> str:
    return quote(text, safe="")


def shard_of(user_id: str) -> int:
    return zlib.crc32(user_id.encode()) % SHARDS


def override(surface: str) -> str:
    """Unscoped, because operators type it in an emergency."""
    return f"workflow-dispatch:{surface}"


def member(ref: RunRef) -> str:
    """A run's name in an index."""
    return f"{ref.surface}/{escape(ref.owner)}/{escape(ref.run_id)}"


def ref_of(name: bytes) -> RunRef:
    return RunRef(*map(unquote, name.split(b"/")))


class RunKeys(NamedTuple):
    """In the order in which the run scripts read them."""

    record: str
    frames: str
    """Also the name of the channel on which its batches are published."""
    journal: str
    deadlines: str
    input: str
    result: str
    recent: str
    live: str
    rate: str


class ConversationKeys(NamedTuple):
    """In the order in which the scripts read them."""

    record: str
    messages: str
    attachments: str
    runs: str
    listing: str


@dataclass(frozen=True, slots=True)
class Keys:
    deployment: str

    def expiring(self, area: str, *parts: str) -> str:
        """A key that belongs to no user and has an expiry. The keys of an `area` share a hash tag."""
        return ":".join((f"turnkeep:{self.deployment}:{{{area}}}", *map(escape, parts)))

    def kept(self, area: str, *parts: str) -> str:
        """The same, but permanent."""
        return self.expiring(area, "kept", *parts)

    def shard(self, number: int) -> str:
        return f"turnkeep:{self.deployment}:{{{number}}}"

    def user(self, user_id: str) -> str:
        return f"{self.shard(shard_of(user_id))}:user:{escape(user_id)}"

    def deadlines(self, shard: int) -> str:
        """When each run next needs looking at. An ended run stays here, as its outbox entry, until it is settled."""
        return f"{self.shard(shard)}:deadlines"

    def recent(self, shard: int, surface: str) -> str:
        return f"{self.shard(shard)}:recent:{surface}"

    @property
    def signals(self) -> str:
        """The channel that names runs whose holder or successor should look at them now."""
        return f"turnkeep:{self.deployment}:signals"

    def run(self, ref: RunRef) -> RunKeys:
        return _run_keys(self, ref)

    def chat_runs(self, user_id: str) -> str:
        """What the keys of a user's runs begin with."""
        return f"{self.user(user_id)}:run:"

    def conversations(self, user_id: str) -> str:
        return f"{self.user(user_id)}:conversations"

    def conversation(self, user_id: str, conversation_id: str) -> ConversationKeys:
        record = f"{self.user(user_id)}:conversation:{escape(conversation_id)}"
        parts = (f"{record}:{part}" for part in ("messages", "attachments", "runs"))
        return ConversationKeys(record, *parts, listing=self.conversations(user_id))  # type: ignore[misc]


@lru_cache(maxsize=1024)
def _run_keys(keys: Keys, ref: RunRef) -> RunKeys:
    shard = shard_of(ref.owner)
    owner = keys.user(ref.owner) if ref.is_chat else f"{keys.shard(shard)}:job:{ref.surface}:{escape(ref.owner)}"
    record = f"{owner}:run:{escape(ref.run_id)}"
    return RunKeys(
        record=record,
        frames=f"{record}:frames",
        journal=f"{record}:journal",
        deadlines=keys.deadlines(shard),
        input=f"{record}:input",
        result=f"{record}:result",
        recent=keys.recent(shard, ref.surface),
        live=f"{owner}:live",
        rate=f"{owner}:rate",
    )
