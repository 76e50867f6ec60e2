"""Fans live frames and signals out to everyone in this process, over one Redis connection.

What comes this way is only a shortcut. A reader that misses some of it reads the stream in Redis.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from turnkeep.contracts import frames
from turnkeep.contracts.runs import RunRef
from turnkeep.store.database import Database
from turnkeep.store.keys import ref_of
from turnkeep.store.subscriber import Subscriber


class Listener(Protocol):
    def push(self, first: int, end: int, batch: bytes) -> None: ...

    def wake(self, *, recheck: bool) -> None:
        """With `recheck`, something may have been missed."""


class Relay:
    def __init__(self, database: Database) -> None:
        self._keys = database.keys
        self._subscriber = Subscriber(database.url, self._on_message, self._on_subscribed)
        self._subscriber.follow(self._keys.signals, True)
        self._listeners: dict[RunRef, set[Listener]] = {}
        self._refs: dict[str, RunRef] = {}
        self._local: Counter[RunRef] = Counter()
        self._signalled: dict[RunRef, list[Callable[[], None]]] = {}

    async def run(self) -> None:
        await self._subscriber.run()

    def deliver(self, ref: RunRef, first: int, end: int, batch: bytes) -> None:
        for listener in self._listeners.get(ref, ()):
            listener.push(first, end, batch)

    def listen(self, ref: RunRef, listener: Listener) -> None:
        self._listeners.setdefault(ref, set()).add(listener)
        self._adjust(ref)

    def stop_listening(self, ref: RunRef, listener: Listener) -> None:
        if listeners := self._listeners.get(ref):
            listeners.discard(listener)
            if not listeners:
                del self._listeners[ref]
            self._adjust(ref)

    def is_written_here(self, ref: RunRef) -> bool:
        return ref in self._local

    @contextmanager
    def written_here(self, ref: RunRef) -> Iterator[None]:
        """Meanwhile the run's frames come straight from its writer, and need no subscription."""
        self._local[ref] += 1
        self._adjust(ref)
        try:
            yield
        finally:
            self._local[ref] -= 1
            if not self._local[ref]:
                del self._local[ref]
            self._adjust(ref)

    @contextmanager
    def on_signal(self, ref: RunRef, callback: Callable[[], None]) -> Iterator[None]:
        callbacks = self._signalled.setdefault(ref, [])
        callbacks.append(callback)
        try:
            yield
        finally:
            callbacks.remove(callback)
            if not callbacks:
                del self._signalled[ref]

    def _adjust(self, ref: RunRef) -> None:
        channel, wanted = self._keys.run(ref).frames, ref in self._listeners and ref not in self._local
        if wanted:
            self._refs[channel] = ref
        else:
            self._refs.pop(channel, None)
        self._subscriber.follow(channel, wanted)

    def _on_message(self, channel: str, message: bytes) -> None:
        ref = self._refs.get(channel)
        if ref and message:
            first = frames.first_id(message)
            self.deliver(ref, first, first + frames.count(message), message)
        elif ref:
            self._on_subscribed(channel)
        elif channel == self._keys.signals:
            for callback in self._signalled.get(ref_of(message), ()):
                callback()

    def _on_subscribed(self, channel: str) -> None:
        if ref := self._refs.get(channel):
            for listener in self._listeners[ref]:
                listener.wake(recheck=True)
