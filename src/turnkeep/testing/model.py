"""A stand-in for Claude: a real HTTP server on loopback, which the real SDK talks to."""

import asyncio
import json
import math
import socket
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from aiohttp import web

from turnkeep.contracts.jsonio import Json
from turnkeep.testing import wire
from turnkeep.testing.demo import demo_reply
from turnkeep.testing.rules import OWN_SIGNATURE, Rules
from turnkeep.testing.script import Break, Events, Hold, HttpError, Interruption, Pause, Reply, Scripted
from turnkeep.testing.seen import SeenRequest

Script = Sequence[Scripted] | Callable[[SeenRequest], Scripted]

_MAX_REQUEST_BYTES = 32 * 2**20
_DEMO_REQUESTS_KEPT = 200
"""With no script it may serve for days."""
_HOLD_POLL_SECONDS = 0.01
_RESET_DELAY_SECONDS = 0.05


class ScriptedModel:
    """Speaks Anthropic's streaming Messages API and Bedrock's, from a thread of its own.

    The script is a list with one reply for each call, or a function from the request to a reply. With none, it
    improvises a demonstration for whatever agent calls it. A request that the real API would reject gets a 400, and
    uses up no reply.
    """

    def __init__(self, script: Script | None = None, *, port: int = 0) -> None:
        if script is not None and not callable(script) and not isinstance(script, list | tuple):
            raise TypeError('A script is a list of replies, such as ["Hello."], or a function of the request.')
        self.requests: list[SeenRequest] = []
        self.url = ""
        self._script = demo_reply if script is None else script
        self._position = 0
        self._port = port
        self._rules = Rules()
        self._script_error: Exception | None = None

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point another process's SDK clients here."""
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "stand-in",
            "ANTHROPIC_BEDROCK_BASE_URL": self.url,
            "AWS_BEARER_TOKEN_BEDROCK": "stand-in",
            "AWS_REGION": "us-east-1",
        }

    @property
    def connection(self) -> Json:
        """The keywords that point `open_models` here."""
        bedrock = {"base_url": self.url, "api_key": "stand-in", "aws_region": "us-east-1"}
        return {"base_url": self.url, "api_key": "stand-in", "bedrock": bedrock}

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", self._port), backlog=4096)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=[listener], name="scripted-model", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        # An assertion in a script function runs in the server's thread, where no test would hear of it.
        if self._script_error:
            raise self._script_error

    def _run(self, listener: socket.socket) -> None:
        with listener, self._runner:
            self._runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        app.router.add_post("/v1/messages", self._handle)
        app.router.add_post("/model/{model}/invoke-with-response-stream", self._handle)
        server = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.01)
        await server.setup()
        await web.SockSite(server, listener, backlog=4096).start()
        await self._stopping.wait()
        await server.cleanup()

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        provider = "bedrock" if "model" in http.match_info else "anthropic"
        try:
            body = dict(json.loads(await http.read()))
        except (ValueError, TypeError):
            return _error_response(HttpError(400, "The body is not a JSON object."), provider)
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = SeenRequest(provider, http.match_info.get("model") or body.get("model", ""), headers, body)
        request.rejection = self._rules.rejection(request)
        if provider == "anthropic" and not body.get("stream"):
            request.rejection = "stream: the stand-in only streams"
        self.requests.append(request)
        if self._script is demo_reply:
            del self.requests[:-_DEMO_REQUESTS_KEPT]
        reply = HttpError(400, request.rejection) if request.rejection else self._next_reply(request)
        if isinstance(reply, HttpError):
            return _error_response(reply, provider)
        try:
            return await self._stream(
                http, provider, reply.events if isinstance(reply, Events) else wire.events_of(reply, request)
            )
        except (asyncio.CancelledError, ConnectionError):
            if not self._stopping.is_set():
                request.closed_at = time.monotonic()
                request.closed.set()
            raise asyncio.CancelledError from None

    def _next_reply(self, request: SeenRequest) -> Reply | Events | HttpError:
        if callable(self._script):
            try:
                scripted = self._script(request)
            except Exception as error:
                self._script_error = self._script_error or error
                return HttpError(400, "The script raised an exception.")
        elif self._position < len(self._script):
            scripted = self._script[self._position]
            self._position += 1
        else:
            request.rejection = f"script: all {len(self._script)} replies have been used"
            return HttpError(400, request.rejection)
        if isinstance(scripted, Reply | Events | HttpError):
            return scripted
        return Reply(*scripted) if isinstance(scripted, list) else Reply(scripted)

    async def _stream(
        self, http: web.Request, provider: str, events: Iterable[Mapping[str, Any] | Interruption]
    ) -> web.StreamResponse:
        kind = "application/vnd.amazon.eventstream" if provider == "bedrock" else "text/event-stream"
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(http)
        for event in events:
            if isinstance(event, Pause | Hold):
                await _wait(event, response, wire.encode_event({"type": "ping"}, provider))
            elif not isinstance(event, Break):
                self._remember(event)
                await response.write(wire.encode_event(event, provider))
            else:
                if event.how == "reset" and http.transport:
                    # A reset can overtake data that the client has not read yet.
                    await asyncio.sleep(_RESET_DELAY_SECONDS)
                    http.transport.abort()
                elif event.how != "eof":
                    await response.write(wire.encode_error(event.how, provider))
                break
        return response

    def _remember(self, event: Mapping[str, Any]) -> None:
        fields = event.get("delta") or event.get("content_block") or {}
        if fields.get("stop_reason") in ("pause_turn", "compaction"):
            self._rules.has_paused = True
        if (signature := fields.get("signature")) and not signature.startswith(OWN_SIGNATURE):
            self._rules.recorded_signatures.add(signature)


async def _wait(wait: Pause | Hold, response: web.StreamResponse, ping: bytes) -> None:
    now = time.monotonic()
    end = now + wait.seconds if isinstance(wait, Pause) else math.inf
    next_ping = now + (wait.ping_every or math.inf)
    if isinstance(wait, Hold):
        wait.reached.set()
    while now < end and not (isinstance(wait, Hold) and wait.released.is_set()):
        await asyncio.sleep(min(end - now, next_ping - now, _HOLD_POLL_SECONDS if isinstance(wait, Hold) else math.inf))
        now = time.monotonic()
        if wait.ping_every and now >= next_ping:
            await response.write(ping)
            next_ping = now + wait.ping_every


def _error_response(error: HttpError, provider: str) -> web.Response:
    headers = {} if error.retry_after is None else {"retry-after": f"{error.retry_after:g}"}
    body: Json = {"message": error.message}
    if provider == "anthropic":
        body["type"] = wire.ERROR_TYPES.get(error.status, "api_error")
        if error.error_code:
            body["details"] = {"error_code": error.error_code}
        body = {"type": "error", "error": body}
    return web.json_response(body, status=error.status, headers=headers)
