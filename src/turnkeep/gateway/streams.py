"""The streams that this gateway has open."""

from collections import Counter

from fastapi import Response

from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.runs import RunRecord
from turnkeep.contracts.telemetry import StreamDropped, StreamResumed, Telemetry
from turnkeep.gateway.encoders import Encoder
from turnkeep.gateway.sse import FrameResponse
from turnkeep.runs.ending import Ender
from turnkeep.runs.reader import Reader
from turnkeep.store.opened import Store


class Streams:
    def __init__(self, store: Store, ender: Ender, telemetry: Telemetry, *, limit: int, user_limit: int) -> None:
        self._store = store
        self._ender = ender
        self._telemetry = telemetry
        self._limit = limit
        self._user_limit = user_limit
        self._readers: set[Reader] = set()
        self._by_user: Counter[str] = Counter()

    def require_room(self, user_id: str | None) -> None:
        """Called before a claim, so that no run is started for a client that cannot be given its stream."""
        if self._by_user[user_id or ""] >= self._user_limit:
            raise Refusal("too_many_readers", "Too many of your streams are open.", retry_after=1)
        if len(self._readers) >= self._limit:
            raise Refusal("overloaded", "This server has as many streams open as it can.", retry_after=1)

    async def respond(
        self,
        record: RunRecord,
        encoder: Encoder | None = None,
        *,
        first: int = 0,
        just_claimed: bool = False,
    ) -> Response:
        """The run's frames from `first` on, or 204 if the client has them all, which stops an `EventSource`."""
        ref = record.ref
        reader = Reader(self._store, self._ender, ref, first)
        self._readers.add(reader)
        self._by_user[ref.owner] += 1
        try:
            await reader.open(just_claimed=just_claimed)
        except BaseException:
            self._forget(reader)
            raise
        about = {"x-run-id": ref.run_id, "x-dispatch-path": record.path, "x-dispatch-source": record.source}
        if reader.finished and reader.saw_done:  # a drain may have closed it meanwhile
            self._forget(reader)
            return Response(status_code=204, headers=about)
        if first:
            self._telemetry.emit(StreamResumed(record.scope))

        def on_close(whole: bool) -> None:
            self._forget(reader)
            if not whole:
                self._telemetry.emit(StreamDropped(record.scope))

        return FrameResponse(reader, about | dict(encoder.headers if encoder else {}), on_close, encoder)

    def let_go(self, *, everyone: bool = False) -> None:
        """End streams early, so that their clients resume elsewhere. Those of runs still executing here may stay."""
        for reader in self._readers:
            if everyone or not self._store.relay.is_written_here(reader.ref):
                reader.close()

    def _forget(self, reader: Reader) -> None:
        reader.close()
        self._readers.discard(reader)
        self._by_user[reader.ref.owner] -= 1
        if not self._by_user[reader.ref.owner]:
            del self._by_user[reader.ref.owner]
