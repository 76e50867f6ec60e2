"""Every Redis key.

A user's keys share a hash tag with one shard of each index, so that one script can change them all on Redis Cluster too.
Users' text is percent-encoded, so that it can neither collide with another key nor move the tag.
"""

import re
import zlib
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote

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


@lru_cache(maxsize=4096)
def escape(text: str) -> str:
    return quote(text, safe="")


def shard_of(user_id: str) -> int:
    return zlib.crc32(user_id.encode()) % SHARDS


def override(surface: str) -> str:
    """Unscoped, because operators type it in an emergency."""
    return f"workflow-dispatch:{surface}"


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
