"""Joining adjacent text deltas, for fewer frames at the price of a little delay."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from turnkeep.contracts.frames import EventName
from turnkeep.contracts.journal import Entry, Recorder


class Coalescer:
    """A `Recorder` that sends at most one `text` frame in each window. The first after a pause goes out at once."""

    def __init__(self, recorder: Recorder, window_seconds: float) -> None:
        self._recorder = recorder
        self._window_seconds = window_seconds
        self._held: list[str] = []
        self._window: asyncio.TimerHandle | None = None

    @property
    def entries(self) -> Sequence[Entry]:
        return self._recorder.entries

    @property
    def frame_count(self) -> int:
        self.flush()
        return self._recorder.frame_count

    def emit(self, event: EventName, data: Mapping[str, Any]) -> int:
        if event != "text":
            self.flush()
        elif self._window:
            self._held.append(data["delta"])
            return self._recorder.frame_count
        else:
            self._open_window()
        return self._recorder.emit(event, data)

    def note(self, entry: Entry) -> None:
        self.flush()
        self._recorder.note(entry)

    async def commit(self) -> None:
        self.flush()
        await self._recorder.commit()

    def flush(self) -> None:
        if self._held:
            self._recorder.emit("text", {"delta": "".join(self._held)})
            self._held.clear()

    def _open_window(self) -> None:
        self._window = asyncio.get_running_loop().call_later(self._window_seconds, self._close_window)

    def _close_window(self) -> None:
        self._window = None
        if self._held:
            self.flush()
            self._open_window()
