"""The stored form of a conversation's messages.

A message is `PARENT ROLE JSON` in a hash by id, so a turn writes only its own, and a fork is just another child.
Attachments are kept apart by digest, so that sending one again stores nothing more.
"""

import asyncio
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from turnkeep.contracts import jsonio
from turnkeep.contracts.jsonio import Message

ROOT = "root"
SMALLEST_ATTACHMENT = 1024
DECODED_AT_ONCE = 250


@dataclass(frozen=True, slots=True)
class StoredMessage:
    id: str
    parent_id: str
    run_id: str
    binding: str | None
    message: Message

    @property
    def was_sent(self) -> bool:
        """Whether it came in a request, rather than from a run."""
        return self.id.rpartition("_")[2].startswith("q")


def request_prefix(stem: str) -> str:
    return f"msg_{stem}_q"


def answer_prefix(stem: str) -> str:
    return f"msg_{stem}_a"


def encode_message(
    message: Message, run_id: str, *, binding: str | None = None, attachments: dict[bytes, bytes] | None = None
) -> bytes:
    """Without its parent, which the script adds. Given `attachments`, large ones are moved there."""
    content, moved = message["content"], {}
    if attachments is not None and isinstance(content, list):
        content = list(content)
        for index, block in enumerate(content):
            source = block.get("source")
            data = source.get("data") if isinstance(source, dict) else None
            if isinstance(data, str) and len(data) >= SMALLEST_ATTACHMENT:
                encoded = data.encode()
                moved[str(index)] = digest = hashlib.sha256(encoded).hexdigest()
                attachments[digest.encode()] = encoded
                content[index] = block | {"source": source | {"data": None}}
    body = {"run": run_id, "binding": binding, "content": content, "attachments": moved}
    return b"%b %b" % (message["role"].encode(), jsonio.dumps(body))


async def branch(stored: Mapping[bytes, bytes], head: str, attachments: Mapping[bytes, bytes]) -> list[StoredMessage]:
    """The messages from the first to `head`."""
    found = []
    while head != ROOT:
        parent, role, encoded = stored[head.encode()].split(b" ", 2)
        body: dict[str, Any] = jsonio.loads(encoded)
        for index, digest in body["attachments"].items():
            body["content"][int(index)]["source"]["data"] = attachments[digest.encode()].decode()
        message = {"role": role.decode(), "content": body["content"]}
        found.append(StoredMessage(head, parent.decode(), body["run"], body["binding"], message))
        head = parent.decode()
        if len(found) % DECODED_AT_ONCE == 0:
            await asyncio.sleep(0)  # a long conversation must not stall other streams
    return found[::-1]
