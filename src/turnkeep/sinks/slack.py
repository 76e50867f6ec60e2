"""Sends alerts to Slack. Any process may send any alert, so one outlives the process that raised it."""

import html
import time
from collections.abc import Callable

import httpx2
import structlog

from turnkeep.contracts.jsonio import Json
from turnkeep.store.alerts import AlertStore, Episode

log = structlog.get_logger()


class SlackSender:
    def __init__(
        self,
        store: AlertStore,
        http: httpx2.AsyncClient,
        *,
        url: str,
        origin: str,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store = store
        self._http = http
        self._url = url
        self._origin = origin
        self._clock = clock

    async def send_due(self) -> None:
        while episode := await self._store.take_unsent(self._clock()):
            try:
                response = await self._http.post(self._url, json=self._message(episode))
            except httpx2.HTTPError as error:
                log.warning("slack_failed", kind=episode.kind, error_class=type(error).__name__)
                return
            if not response.is_success:
                log.warning("slack_failed", kind=episode.kind, http_status=response.status_code)
                return
            await self._store.mark_sent(episode)

    def _message(self, episode: Episode) -> Json:
        title = f"{episode.kind} on {episode.surface}" if episode.surface else episode.kind
        text = f"Turnkeep ({self._origin}): {title}\n{episode.text}"
        if episode.sent_count:
            text += f"\n{episode.count - episode.sent_count} more since the last message, {episode.count} in all."
        elif episode.count > 1:
            text += f"\n{episode.count} times so far."
        # Ids come from users, and must not become mentions, links or formatting.
        return {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
