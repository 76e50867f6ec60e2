"""Speaking another SSE protocol over the one frame stream."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from turnkeep.contracts import jsonio
from turnkeep.contracts.frames import Frame


def sse_event(data: object, *, event: str | None = None, id: int | None = None) -> bytes:
    """One server-sent event, with `data` as JSON."""
    if event and ("\n" in event or "\r" in event):
        raise ValueError("An event's name cannot hold a line break.")
    head = ("" if id is None else f"id: {id}\n") + (f"event: {event}\n" if event else "")
    return b"%bdata: %b\n\n" % (head.encode(), jsonio.dumps(data))


class Encoder:
    """Turns frames into the bytes of your protocol. Override `encode`, and make a new one for each response."""

    headers: Mapping[str, str] = MappingProxyType({})
    finished = False
    """Set it to end the response before the run ends. The run carries on."""

    def encode(self, frame: Frame) -> bytes:
        raise NotImplementedError

    def encode_batch(self, batch: Sequence[Frame]) -> bytes:
        """Frames that arrived together."""
        return b"".join(map(self.encode, batch))

    def cut_short(self) -> bytes:
        """The last bytes of a response that ends before `done`, as it does when the server is stopping."""
        return b""
