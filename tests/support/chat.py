"""A chat client that shows exactly what came over the wire, and a model that is scripted by what the user says."""

import asyncio
import uuid
from collections import defaultdict
from contextlib import suppress

import aiohttp

from tests.support.environment import as_user
from turnkeep.contracts import frames
from turnkeep.testing import ScriptedModel

PATIENCE_SECONDS = 60


class Stage(ScriptedModel):
    """`on("hi", first, second)` scripts the calls of the turn in which the user says "hi". Others get "Echo: ..."."""

    def __init__(self):
        super().__init__(self._reply)
        self._replies = defaultdict(list)

    def on(self, said, *replies):
        self._replies[said] += replies

    def calls(self, said):
        return [request for request in self.requests if _said(request) == said]

    def _reply(self, request):
        replies = self._replies[_said(request)]
        return replies.pop(0) if replies else f"Echo: {_said(request)[:200]}"


def _said(request):
    return request.user_text.rsplit("\n", 1)[-1]


class Stream:
    def __init__(self, response, body):
        self.status = response.status
        self.headers = response.headers
        self.run_id = response.headers.get("x-run-id")
        self.error = body and body["error"]
        self.raw = b""
        """Whole frames, without comments."""
        self.frames = []
        self.ended = response.status != 200
        self._response = response
        self._rest = b""

    @classmethod
    async def of(cls, response):
        return cls(response, await response.json() if response.status >= 400 else None)

    @property
    def events(self):
        return [frame.event for frame in self.frames]

    @property
    def text(self):
        return frames.answer_text(self.frames)

    @property
    def outcome(self):
        """The error's code, or else the status. Checks that the stream is whole, with one `done`, and that last."""
        assert self.events.count("done") == 1 and self.events[-1] == "done", self.events
        first = self.frames[0].id
        assert [frame.id for frame in self.frames] == list(range(first, first + len(self.frames)))
        return self.data("error")[0]["code"] if "error" in self.events else self.frames[-1].data["status"]

    def data(self, event):
        return [frame.data for frame in self.frames if frame.event == event]

    async def until(self, event, count=1):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while self.events.count(event) < count:
                assert not self.ended, f"No {event} in {self.error or self.frames}"
                await self._read()
        return self

    async def finish(self, patience=PATIENCE_SECONDS):
        async with asyncio.timeout(patience):
            while not self.ended:
                await self._read()
        return self

    async def follow(self, client):
        """Read to `done`, resuming through `client` whenever the connection ends before it."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            while (await self.finish()).events[-1:] != ["done"]:
                with suppress(aiohttp.ClientError):
                    resumed = await client.resume(self.run_id, start_index=len(self.frames))
                    assert resumed.status in (200, 503), resumed.error
                    self._response, self._rest, self.ended = resumed._response, b"", resumed.ended
                await asyncio.sleep(0.05)
        return self

    def close(self):
        self._response.close()

    async def _read(self):
        chunk = b""
        with suppress(aiohttp.ClientError):
            chunk = await self._response.content.readany()
        *whole, self._rest = (self._rest + chunk).split(b"\n\n")
        received = b"".join(part + b"\n\n" for part in whole if not part.startswith(b":"))
        self.raw += received
        self.frames += frames.decode(received)
        self.ended = not chunk


def http_session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=None))


class ChatClient:
    def __init__(self, http, url, user="ada", *, headers=None):
        self.url = url
        self.http = http
        self.headers = as_user(user) if headers is None else headers

    def acting_as(self, user=None, *, headers=None):
        return ChatClient(self.http, self.url, user, headers=headers)

    async def post(self, *, headers=None, **options):
        headers = self.headers | (headers or {})
        return await Stream.of(await self.http.post(f"{self.url}/api/claude", headers=headers, **options))

    async def start(self, said, **fields):
        body = {"run_id": uuid.uuid4().hex, "messages": [{"role": "user", "content": said}]} | fields
        return await self.post(json=body)

    async def turn(self, said, **fields):
        return await (await self.start(said, **fields)).finish()

    async def resume(self, run_id, *, after=None, **query):
        headers = self.headers | ({} if after is None else {"Last-Event-ID": str(after)})
        url = f"{self.url}/api/claude/runs/{run_id}/stream"
        return await Stream.of(await self.http.get(url, headers=headers, params=query))

    async def call(self, method, path, **options):
        """The status and the JSON body."""
        async with self.http.request(method, self.url + path, headers=self.headers, **options) as response:
            return response.status, None if response.status == 204 else await response.json()

    async def run(self, run_id):
        return (await self.call("GET", f"/api/claude/runs/{run_id}"))[1]

    async def has_status(self, run_id, status):
        return (await self.run(run_id)).get("status") == status

    async def cancel(self, run_id):
        return await self.call("POST", f"/api/claude/runs/{run_id}/cancel")

    async def answer(self, run_id, call_id, approved=True):
        return await self.call("POST", f"/api/claude/runs/{run_id}/approvals/{call_id}", json={"approved": approved})

    async def conversation(self, conversation_id):
        return (await self.call("GET", f"/api/claude/conversations/{conversation_id}"))[1]
