"""The SDK's clients, used for credentials, signing and transport. Bodies go out and come back as bytes."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, cast
from urllib.parse import quote

import aiohttp
import anthropic
import httpx2
from aiohttp.http import HttpProcessingError

from turnkeep.agent.faults import Fault, Outages
from turnkeep.agent.models import Model, Models, Receiver, Request
from turnkeep.contracts.jsonio import dumps
from turnkeep.providers.decoding import Decoder, EventStreamDecoder, SseDecoder
from turnkeep.providers.translation import bedrock_id, for_anthropic, for_bedrock

DEFAULT_STALL_SECONDS = 90.0

_CONNECT_SECONDS = 10
_LINGER_SECONDS = 0.25
"""After `message_stop`, how long to wait for the end of the response, which lets the connection be used again."""
_SDK_NETWORK_ERRORS = (anthropic.APIConnectionError, httpx2.TransportError)
_HEADERS = {"Accept-Encoding": "identity"}


class _Watchdog:
    """Expires a time-out after a silence. One timer serves a whole call: a chunk only sets `heard`."""

    def __init__(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self.heard = False
        self._timeout = timeout
        self._interval = seconds / 8
        self._silent_checks = 0
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(self._interval, self._check)

    def stop(self) -> None:
        self._timer.cancel()

    def expire_in(self, seconds: float) -> None:
        self.stop()
        self._timeout.reschedule(self._loop.time() + seconds)

    def _check(self) -> None:
        self._silent_checks = 0 if self.heard else self._silent_checks + 1
        self.heard = False
        if self._silent_checks >= 8:
            self.expire_in(0)
        else:
            self._timer = self._loop.call_later(self._interval, self._check)


class SdkModels:
    def __init__(self, direct: dict[str, Any], bedrock: dict[str, Any], stall_seconds: float, outages: Outages) -> None:
        self.outages = outages
        self._direct_options = direct
        self._bedrock_options = bedrock
        self._stall_seconds = stall_seconds
        # To aiohttp, 0 means no limit. There is no read time-out, which would set a timer for every chunk.
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        self._http = anthropic.DefaultAioHttpClient(
            limits=httpx2.Limits(max_connections=0, keepalive_expiry=30), timeout=timeout, follow_redirects=False
        )
        self._shared: dict[str, Any] = {
            "http_client": self._http,
            "timeout": timeout,
            "max_retries": 0,
            "open_telemetry": False,
        }
        self._direct: anthropic.AsyncAnthropic | None = None
        self._bedrock: dict[str | None, anthropic.AsyncAnthropicBedrock] = {}
        # Made now to spare the first turn. If its settings are bad, the turns that need it say so.
        with suppress(Exception):
            self._direct_client()

    async def close(self) -> None:
        await self._http.aclose()

    async def stream(self, model: Model, request: Request, receive: Receiver) -> None:
        response = None
        try:
            async with asyncio.timeout(None) as timeout:
                watchdog = _Watchdog(timeout, self._stall_seconds)
                try:
                    response, decoder = await self._open(model, request)
                    watchdog.heard = True
                    await _read(response, decoder, receive, watchdog)
                finally:
                    watchdog.stop()
        except TimeoutError:
            raise Fault("stall") from None
        except (*_SDK_NETWORK_ERRORS, aiohttp.ClientError, HttpProcessingError, OSError) as error:
            raise Fault("connection", detail=type(error).__name__) from None
        finally:
            if response is not None:
                await response.aclose()

    async def _open(self, model: Model, request: Request) -> tuple[httpx2.Response, Decoder]:
        client: anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock
        decoder: Decoder
        headers = _HEADERS
        try:
            if model.provider == "bedrock":
                path = f"/model/{quote(bedrock_id(model.name), safe=':')}/invoke-with-response-stream"
                body = dumps(for_bedrock(model, request))
            else:
                request = for_anthropic(model, request)
                path, body = "/v1/messages", dumps(request.body)
                if request.betas:
                    headers = {**headers, "anthropic-beta": ",".join(request.betas)}
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise Fault("invalid_request", detail=type(error).__name__) from None
        try:
            if model.provider == "bedrock":
                client, decoder = await self._bedrock_client(model.region), EventStreamDecoder()
            else:
                client, decoder = self._direct_client(), SseDecoder()
            response = await client.post(
                _url(client.base_url, path),
                cast_to=httpx2.Response,
                content=body,
                options={"headers": headers},
                stream=True,
                stream_cls=None,
            )
        except anthropic.APIStatusError as error:
            raise _fault_of(error) from None
        except _SDK_NETWORK_ERRORS:
            raise
        except Exception as error:
            # With no key, region or AWS credentials, the SDKs raise TypeError, ValueError, RuntimeError and their own.
            raise Fault("credentials", detail=type(error).__name__) from None
        return response, decoder

    def _direct_client(self) -> anthropic.AsyncAnthropic:
        if self._direct is None:
            self._direct = anthropic.AsyncAnthropic(**self._direct_options, **self._shared)
        return self._direct

    async def _bedrock_client(self, region: str | None) -> anthropic.AsyncAnthropicBedrock:
        if region not in self._bedrock:
            options: dict[str, Any] = self._bedrock_options | self._shared | ({"aws_region": region} if region else {})
            # Finding the region can import boto3 and read files.
            self._bedrock[region] = await asyncio.to_thread(anthropic.AsyncAnthropicBedrock, **options)
        return self._bedrock[region]


def _url(base: httpx2.URL, path: str) -> str:
    """The SDK parses a relative path three more times than a whole URL."""
    return path if base.query else str(base).rstrip("/") + path


def chunks_of(response: httpx2.Response) -> AsyncIterable[bytes]:
    """aiohttp's own reader, because the three generators wrapped round it add a fifth to the cost of a delta.

    The way to it is not public. An SDK that moves it costs that speed and nothing else.
    """
    stream: Any = response.stream
    with suppress(AttributeError):
        stream = stream._body._stream._aiohttp_response.content.iter_any()
    return cast(AsyncIterable[bytes], stream)


async def _read(response: httpx2.Response, decoder: Decoder, receive: Receiver, watchdog: _Watchdog) -> None:
    async for chunk in chunks_of(response):
        watchdog.heard = True
        try:
            events = decoder.feed(chunk)
            last = events[-1]["type"] if events else None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Fault("broken_stream", detail=type(error).__name__) from None
        receive(events)
        if last == "message_stop":
            watchdog.expire_in(_LINGER_SECONDS)
        elif last == "error":
            return


def _fault_of(error: anthropic.APIStatusError) -> Fault:
    headers, retry_after = error.response.headers, None
    with suppress(KeyError, ValueError):
        seconds = (
            float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(headers["retry-after"])
        )
        retry_after = seconds if seconds >= 0 else None
    aws_message = error.body.get("message") if isinstance(error.body, dict) else None
    message = str(error.api_message or aws_message or "")
    fault = Fault.of_status(error.status_code, message, code=error.error_code or "", retry_after=retry_after)
    if error.request_id:
        fault.detail += f" {error.request_id}"
    return fault


@asynccontextmanager
async def open_models(
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    stall_seconds: float = DEFAULT_STALL_SECONDS,
    bedrock: dict[str, Any] | None = None,
    outages: Outages | None = None,
) -> AsyncIterator[Models]:
    """Nothing connects until a turn needs it. What is not given here, the SDK reads from its own variables.

    `bedrock` holds keywords for `AsyncAnthropicBedrock`.
    """
    models = SdkModels({"base_url": base_url, "api_key": api_key}, bedrock or {}, stall_seconds, outages or Outages())
    try:
        yield models
    finally:
        await models.close()
