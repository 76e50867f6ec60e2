"""Alerts, shared by the fleet so that each episode is announced once."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from uuid import uuid4

from redis.asyncio import Redis

from turnkeep.contracts.jsonio import dumps, loads
from turnkeep.store.connection import reaching_redis
from turnkeep.store.control_scripts import load_script
from turnkeep.store.keys import Keys

KEPT_ALERTS = 200
GATHER_SECONDS = 5
SENDING_SECONDS = 20


@dataclass(frozen=True, slots=True)
class Alert:
    kind: str
    surface: str
    text: str
    quiet_seconds: float = 900
    """The episode ends after this long without a repeat. With 0, every alert is its own."""
    digest: bool = False
    """Repeats do not prolong the episode, and are summed up when it ends."""


RaiseAlert = Callable[[Alert], None]


@dataclass(frozen=True, slots=True)
class Episode:
    id: str
    kind: str
    surface: str
    text: str
    digest: bool
    first_at: float
    last_at: float
    ends_at: float
    count: int
    sent_count: int = 0
    """How many of the occurrences Slack has been told of."""


class AlertStore:
    def __init__(self, redis: Redis, keys: Keys) -> None:
        self._redis = redis
        self._alerts, self._topics, self._order, self._unsent = (
            keys.kept("alerts", name) for name in ("episodes", "topics", "order", "unsent")
        )
        self._raise = load_script(redis, "raise_alert")
        self._take = load_script(redis, "take_alert")
        self._mark_sent = load_script(redis, "mark_alert_sent")

    async def record(self, alert: Alert, *, count: int, now: float, send: bool) -> bool:
        """Returns whether this began an episode."""
        ends_at = now + alert.quiet_seconds
        episode = Episode(uuid4().hex, alert.kind, alert.surface, alert.text, alert.digest, now, now, ends_at, count)
        gather = "" if not send else GATHER_SECONDS if alert.digest else 0
        with reaching_redis():
            return bool(
                await self._raise(
                    [self._alerts, self._topics, self._order, self._unsent],
                    [dumps(asdict(episode)), f"{alert.kind}:{alert.surface}", gather, KEPT_ALERTS],
                )
            )

    async def take_unsent(self, now: float) -> Episode | None:
        """It comes up again unless `mark_sent` follows."""
        with reaching_redis():
            stored = await self._take([self._alerts, self._unsent], [now, now + SENDING_SECONDS])
        return Episode(**loads(stored)) if stored else None

    async def mark_sent(self, episode: Episode) -> None:
        with reaching_redis():
            await self._mark_sent([self._alerts, self._unsent], [episode.id, episode.count])

    async def recent(self) -> list[Episode]:
        """Newest first."""
        with reaching_redis():
            stored = await self._redis.hvals(self._alerts)
        return sorted((Episode(**loads(episode)) for episode in stored), key=lambda episode: -episode.first_at)
