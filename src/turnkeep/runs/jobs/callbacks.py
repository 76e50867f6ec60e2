"""Sending one callback."""

import asyncio
from dataclasses import dataclass, field
from datetime import UTC, datetime

import httpx2
from standardwebhooks import Webhook

from turnkeep.contracts import jsonio
from turnkeep.runs.jobs.sigv4 import AwsSigner

TIMEOUT_SECONDS = 15
MOST_REPLY_BYTES = 64 * 1024
REPLY_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Receiver:
    url: str
    secret: str = field(repr=False)
    bearer_token: str | None = field(default=None, repr=False)
    aws: AwsSigner | None = None


@dataclass(frozen=True, slots=True)
class Attempt:
    error_class: str | None = None
    """`None` when the receiver took it."""
    http_status: int | None = None
    permanent: bool = False


async def send_callback(http: httpx2.AsyncClient, receiver: Receiver, webhook_id: str, payload: object) -> Attempt:
    body, now = jsonio.dumps(payload), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": webhook_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(receiver.secret).sign(webhook_id, now, body.decode()),
    }
    if receiver.bearer_token:
        headers["authorization"] = f"Bearer {receiver.bearer_token}"
    status = None
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            if receiver.aws:
                headers = await receiver.aws.sign(receiver.url, body, headers)
            async with http.stream(
                "POST", receiver.url, content=body, headers=headers, follow_redirects=False, timeout=None
            ) as response:
                status = response.status_code
                await _discard_reply(response)
    except (httpx2.HTTPError, TimeoutError) as error:
        if status is None:
            return Attempt(type(error).__name__)
    if 200 <= status < 300:
        return Attempt(http_status=status)
    return Attempt(f"http_{status}", status, permanent=status < 500 and status not in (408, 429))


async def _discard_reply(response: httpx2.Response) -> None:
    """Reading a short reply keeps the connection for the next callback. An endless one is cut off."""
    async with asyncio.timeout(REPLY_SECONDS):
        async for _ in response.aiter_raw():
            if response.num_bytes_downloaded > MOST_REPLY_BYTES:
                break
