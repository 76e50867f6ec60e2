"""The gateway as part of another ASGI app, which owns the process."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from types import FrameType

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from turnkeep.app import App
from turnkeep.bootstrap.host_logs import logs_through_host
from turnkeep.bootstrap.service import Service, open_service
from turnkeep.bootstrap.settings.all import load_settings
from turnkeep.contracts.errors import Refusal, SetupError, StoreUnavailable
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.tasks import Tasks
from turnkeep.contracts.threads import call_app
from turnkeep.dispatch.chat import chat_ref
from turnkeep.dispatch.chat_request import ChatRequest
from turnkeep.gateway.auth import Authenticator, Caller
from turnkeep.gateway.encoders import Encoder
from turnkeep.gateway.errors import error_response

Identify = Callable[[Request], Awaitable[Caller | None] | Caller | None]


class Gateway:
    """An ASGI app to mount, and a `lifespan` for its host to run.

    `authenticate` gets each request and returns a `Caller`, or None for a 401. Without it, tokens are checked as
    `turnkeep serve` checks them. With `worker=False`, workflows need a `turnkeep worker`.
    """

    def __init__(self, app: App, *, authenticate: Identify | None = None, worker: bool = True) -> None:
        if not isinstance(app, App):
            raise SetupError(f"Gateway takes your turnkeep.App, not a {type(app).__name__}.")
        self._app = app
        self._identify = authenticate
        self._has_worker = worker
        self._running: tuple[Service, Authenticator] | None = None

    @asynccontextmanager
    async def lifespan(self, _host: object = None) -> AsyncIterator[None]:
        settings, draining = load_settings(self._app.jobs), Tasks()
        if self._identify is None:
            settings.auth.require_a_way_in()
        auth = settings.auth.authenticator(self._authenticate if self._identify else None)
        with logs_through_host():
            async with open_service(self._app, settings, auth=auth, has_worker=self._has_worker) as service:
                self._running = service, auth
                try:
                    with _on_stop_signal(lambda: draining.spawn(service.drain())):
                        yield
                    await draining.wait(settings.runs.drain_seconds + 5)
                finally:
                    await draining.cancel()
                    self._running = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._opened()[0].api(scope, receive, send)

    async def drain(self) -> None:
        """Take no new turns and end open streams. SIGTERM and SIGINT do this; call it if you stop in another way."""
        await self._opened()[0].drain()

    async def start_turn(self, request: Request, body: Json, encoder: Encoder) -> Response:
        """For a route of your own: start the turn that `POST /api/claude` would for `body`, in your protocol."""
        service, auth = self._opened()
        try:
            caller, turn = await auth.caller(request), ChatRequest.parse(body)
            service.streams.require_room(caller.user_id)
            traceparent = request.headers.get("traceparent")
            admitted = await service.engine.chat.submit(caller.user_id, caller.claims, turn, traceparent=traceparent)
            return await service.streams.respond(admitted.record, encoder, just_claimed=admitted.is_new)
        except (Refusal, StoreUnavailable) as error:
            return await error_response(request, error)

    async def resume_turn(self, request: Request, run_id: str, encoder: Encoder, *, first: int = 0) -> Response:
        """For a route of your own: one of the caller's runs, from frame `first`, in your protocol."""
        service, auth = self._opened()
        try:
            caller = await auth.caller(request)
            record = await service.engine.chat.find(chat_ref(caller.user_id, run_id))
            service.streams.require_room(caller.user_id)
            return await service.streams.respond(record, encoder, first=max(first, 0))
        except (Refusal, StoreUnavailable) as error:
            return await error_response(request, error)

    def _opened(self) -> tuple[Service, Authenticator]:
        if self._running is None:
            raise SetupError("The gateway is not running. Give its host FastAPI(lifespan=gateway.lifespan).")
        return self._running

    async def _authenticate(self, request: Request) -> Caller:
        assert self._identify
        if _may_be_forged(request):
            raise Refusal("forbidden", "A POST from another origin must have the content type application/json.")
        caller = await call_app(self._identify, request)
        if not isinstance(caller, Caller | None):
            raise SetupError(f"authenticate must return Caller(user_id) or None, not a {type(caller).__name__}.")
        return caller or Caller(None)


def _may_be_forged(request: Request) -> bool:
    """Any site's form can post here with the user's cookies. It cannot send JSON without a CORS preflight."""
    headers = request.headers
    return (
        request.method == "POST"
        and headers.get("sec-fetch-site") in ("cross-site", "same-site")
        and "cookie" in headers
        and not headers.get("content-type", "").lower().startswith("application/json")
    )


@contextmanager
def _on_stop_signal(action: Callable[[], object]) -> Iterator[None]:
    """A server waits for open responses before it ends the lifespan, so streams have to be let go before that."""
    loop = asyncio.get_running_loop()
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    hosts = {int(number): handler for number in numbers if callable(handler := signal.getsignal(number))}

    def handle(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(action)
        hosts[number](number, frame)

    for number in hosts:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in hosts.items():
            if signal.getsignal(number) is handle:
                signal.signal(number, handler)
