"""The event vocabulary of a run's stream, and its wire form.

A frame is `id: N`, `event: NAME`, `data: JSON` and an empty line. Frames hold no clock time and nothing that tells the
path. Adding an event or a field keeps `VERSION`; changing what one means raises it.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

import orjson

from turnkeep.contracts.jsonio import dumps

VERSION = 1

EventName = Literal[
    "start",
    "step",
    "text",
    "thinking",
    "citation",
    "tool_call",
    "tool_result",
    "approval",
    "ui",
    "data",
    "model_change",
    "compaction",
    "usage",
    "rewind",
    "error",
    "done",
]


class Start(TypedDict):
    version: int
    run_id: str


class Step(TypedDict):
    index: int


class Delta(TypedDict):
    """The data of `text` and `thinking`."""

    delta: str


class Citation(TypedDict):
    source: dict[str, Any]
    start: int
    end: int


class ToolCall(TypedDict):
    id: str
    name: str
    input: NotRequired[Any]


class ToolResult(TypedDict):
    id: str
    name: str
    is_error: bool
    output: NotRequired[Any]


class Approval(TypedDict):
    id: str
    name: str
    input: Any


class Ui(TypedDict):
    component: str
    props: dict[str, Any]


class Data(TypedDict):
    name: str
    value: Any


class ModelChange(TypedDict):
    model: str
    provider: str
    reason: str


class Compaction(TypedDict):
    notice: str


class Rewind(TypedDict):
    after: int


class Error(TypedDict):
    code: str
    message: str
    retryable: bool


class Done(TypedDict):
    status: str
    stop_reason: str | None
    usage: dict[str, int]


class Frame(NamedTuple):
    id: int
    event: str
    data: dict[str, Any]


# SSE ends lines at CR and LF only, but many clients also split at these three.
_LINE_SEPARATORS = [(char.encode(), b"\\u%04x" % ord(char)) for char in "\x85\u2028\u2029"]


def encode(frame_id: int, event: EventName, data: Mapping[str, Any]) -> bytes:
    body = dumps(data)
    if not body.isascii():
        for raw, escaped in _LINE_SEPARATORS:
            body = body.replace(raw, escaped)
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (frame_id, event.encode(), body)


def decode(batch: bytes) -> Iterator[Frame]:
    """Read whole frames as `encode` wrote them. Clients on a network need an SSE parser instead."""
    for frame in batch.split(b"\n\n")[:-1]:
        frame_id, event, data = frame.split(b"\n")
        yield Frame(int(frame_id[4:]), event[7:].decode(), orjson.loads(data[6:]))


def first_id(batch: bytes) -> int:
    return int(batch[4 : batch.index(b"\n")])


def count(batch: bytes) -> int:
    return batch.count(b"\n\n")


def skip_to(batch: bytes, frame_id: int) -> bytes:
    """Drop the frames of a batch that come before `frame_id`."""
    found = batch.find(b"\n\nid: %d\n" % frame_id)
    return batch if found < 0 else batch[found + 2 :]


def ends_stream(batch: bytes) -> bool:
    return b"\nevent: done\n" in batch


def apply_rewinds(frames: Iterable[Frame]) -> list[Frame]:
    """The frames that still stand."""
    kept: list[Frame] = []
    for frame in frames:
        if frame.event != "rewind":
            kept.append(frame)
            continue
        while kept and kept[-1].id > frame.data["after"]:
            kept.pop()
    return kept


def answer_text(frames: Iterable[Frame]) -> str:
    return "".join(frame.data["delta"] for frame in apply_rewinds(frames) if frame.event == "text")
