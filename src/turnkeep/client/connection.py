"""Requests that outlast a restart of the gateway, or the life of a token."""

import asyncio
import inspect
import random
import time
from collections.abc import Awaitable, Callable, Mapping

import httpx2

from turnkeep.contracts import jsonio
from turnkeep.contracts.errors import Refusal, TurnkeepError

Token = str | Callable[[], str | Awaitable[str]]
"""A bearer token, or a function that gives a valid one. It is asked before each request, and again after a 401."""

TIMEOUT = httpx2.Timeout(45, connect=5)
"""An idle stream gets a comment every ten seconds, so this much silence is a dead connection."""

FIRST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 3
_PASSING = (502, 503, 504)


class ApiError(Refusal):
    """The gateway turned a request down."""

    def __init__(self, response: httpx2.Response) -> None:
        try:
            error = dict(response.json()["error"])
            code, message, retryable = error.pop("code"), error.pop("message"), error.pop("retryable")
        except (ValueError, TypeError, KeyError):  # from a proxy, or some other server
            error, code, retryable = {}, "http_error", response.status_code in _PASSING
            message = f"{response.url} answered {response.status_code}."
        wait = response.headers.get("retry-after", "")
        super().__init__(
            code, message, retryable=retryable, retry_after=int(wait) if wait.isdecimal() else None, details=error
        )
        self.status = response.status_code


class Unreachable(TurnkeepError):
    """The gateway did not answer for as long as the client's patience. A run that has started carries on."""


class Backoff:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._deadline: float | None = None
        self._pause = FIRST_PAUSE_SECONDS

    async def wait_or_raise(self, error: Exception, at_least: float | None = None) -> None:
        self._deadline = self._deadline or time.monotonic() + self._patience
        pause = (at_least or 0) + random.uniform(self._pause / 2, self._pause)
        if time.monotonic() + pause > self._deadline:
            raise error
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(pause)


class Connection:
    def __init__(self, http: httpx2.AsyncClient, url: str, token: Token, user_id: str | None, patience: float) -> None:
        self.url = url.strip().rstrip("/")
        self.patience = patience
        self._http = http
        self._token = token
        self._user_id = user_id

    async def open(
        self, method: str, path: str, body: object = None, query: Mapping[str, int] | None = None
    ) -> httpx2.Response:
        """A successful response, with its body unread. Every request of this client is safe to repeat."""
        url, content = f"{self.url}/api/claude{path}", None if body is None else jsonio.dumps(body)
        backoff, may_refresh = Backoff(self.patience), callable(self._token)
        while True:
            headers = await self._headers()
            request = self._http.build_request(
                method, url, content=content, params=query, headers=headers, timeout=TIMEOUT
            )
            try:
                response = await self._http.send(request, stream=True)
                if response.is_success:
                    return response
                await response.aread()
            except (httpx2.UnsupportedProtocol, httpx2.LocalProtocolError):
                # The library's message can quote the token.
                raise Unreachable(f"No request can be made to {self.url!r}. Check the URL and the token.") from None
            except httpx2.TransportError as error:
                await backoff.wait_or_raise(self.unreachable(error))
                continue
            refusal = ApiError(response)
            if refusal.status == 401 and may_refresh:
                may_refresh = False
            elif refusal.status in _PASSING or refusal.code == "too_many_readers":
                await backoff.wait_or_raise(refusal, refusal.retry_after)
            else:
                raise refusal

    async def call(self, method: str, path: str, body: object = None, query: Mapping[str, int] | None = None) -> bytes:
        backoff = Backoff(self.patience)
        while True:
            response = await self.open(method, path, body, query)
            try:
                return await response.aread()
            except httpx2.TransportError as error:
                await backoff.wait_or_raise(self.unreachable(error))
            finally:
                await response.aclose()

    def unreachable(self, error: Exception) -> Unreachable:
        return Unreachable(f"The gateway at {self.url} is unreachable ({type(error).__name__}).")

    async def _headers(self) -> dict[bytes, bytes]:
        token = self._token() if callable(self._token) else self._token
        token = await token if inspect.isawaitable(token) else token
        headers = {b"authorization": f"Bearer {token.strip()}".encode(), b"content-type": b"application/json"}
        return headers | {b"x-user-id": self._user_id.encode()} if self._user_id else headers
