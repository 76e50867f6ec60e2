"""A client that times what it is sent, and fails on a wrong answer."""

import asyncio
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from inspect import isawaitable
from typing import Any, TypeVar

import aiohttp
import jwt
import orjson

from benchmarks.model import script

T = TypeVar("T")

SENT_AT = re.compile(rb"(\d+\.\d{5}) ")
PIECE_BYTES = 2**18
TRIES = 5
COMPLETED = b'"status":"completed"'


async def until(condition: Callable[[], object], seconds: float = 180) -> None:
    async with asyncio.timeout(seconds):
        while not (await met if isawaitable(met := condition()) else met):
            await asyncio.sleep(0.02)


async def in_parallel(work: Callable[[int], Awaitable[T]], count: int, at_once: int) -> list[T]:
    numbers, results = iter(range(count)), []

    async def one_after_another() -> None:
        for number in numbers:
            results.append(await work(number))

    await asyncio.gather(*(one_after_another() for _ in range(at_once)))
    return results


def percentile_ms(seconds: Iterable[float], percent: float = 50) -> float:
    ordered = sorted(seconds)
    return 1000 * ordered[min(len(ordered) - 1, int(len(ordered) * percent / 100))]


@dataclass
class Streamed:
    seconds: float = 0
    first_token: float = 0
    size: int = 0
    frames: int = 0
    lags: list[float] = field(default_factory=list)


class Client:
    CREDENTIALS = ("TURNKEEP_JWT_SECRET", "INTERNAL_API_TOKEN", "TURNKEEP_OPERATOR_TOKEN")

    def __init__(self, http: aiohttp.ClientSession, url: str, env: Mapping[str, str]) -> None:
        self.http = http
        self.url = url
        self.shed = 0
        self._secret, *tokens = (env[name] for name in self.CREDENTIALS)
        self.back_end, self.operator = map(_bearer, tokens)

    def signed_in(self, user: str) -> dict[str, str]:
        return _bearer(jwt.encode({"sub": user, "exp": int(time.time()) + 3600}, self._secret))

    async def call(self, method: str, path: str, headers: dict[str, str], body: bytes = b"") -> Any:
        async with await self.open(method, path, headers, body) as response:
            return orjson.loads(await response.read())

    async def open(self, method: str, path: str, headers: dict[str, str], body: bytes = b"") -> aiohttp.ClientResponse:
        """Sends again after a 503, as clients do. The wait counts in the figures."""
        for _ in range(TRIES):
            data = _in_pieces(body) if len(body) > PIECE_BYTES else body or None
            response = await self.http.request(method, self.url + path, headers=headers, data=data)
            if response.status < 300:
                return response
            failure = f"{method} {path} answered {response.status}: {await response.text()}"
            if response.status != 503:
                break
            self.shed += 1
            await asyncio.sleep(1)
        raise RuntimeError(failure)

    async def turn(self, said: str = script(), *, user: str | None = None, **fields: object) -> Streamed:
        return await self.send(turn_body(said, **fields), user)

    async def send(self, body: bytes, user: str | None = None) -> Streamed:
        headers = self.signed_in(user or secrets.token_hex(6))
        return await self.stream("POST", "/api/claude", headers, body)

    async def stream(self, method: str, path: str, headers: dict[str, str], body: bytes = b"") -> Streamed:
        streamed, began, tail = Streamed(), time.monotonic(), b""
        async with await self.open(method, path, headers, body) as response:
            async for chunk in response.content.iter_any():
                now = time.monotonic()
                if not streamed.first_token and b"event: text" in chunk:
                    streamed.first_token = now - began
                streamed.lags += [now - float(sent) for sent in SENT_AT.findall(chunk)]
                streamed.size += len(chunk)
                streamed.frames += (tail[-1:] + chunk).count(b"\n\n")
                tail = (tail + chunk)[-600:]
        if COMPLETED not in tail:
            raise RuntimeError(f"A turn did not complete: {tail.decode(errors='replace')}")
        streamed.seconds = time.monotonic() - began
        return streamed


def turn_body(said: str, history: Iterable[object] = (), **fields: object) -> bytes:
    return orjson.dumps({"messages": [*history, {"role": "user", "content": said}], **fields})


async def _in_pieces(body: bytes) -> Any:
    """One large write would stall this process, and so be counted as lag."""
    for start in range(0, len(body), PIECE_BYTES):
        yield body[start : start + PIECE_BYTES]
        await asyncio.sleep(0)


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}
