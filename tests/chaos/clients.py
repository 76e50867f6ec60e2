"""Browsers and webhook senders. Each tries again on any gateway, as the contract says it may, and notes all it sees."""

import asyncio
import json
import random
import time
from contextlib import suppress

import aiohttp

from tests.chaos.evidence import CallId, Exchange, View
from tests.chaos.plans import GATEWAYS
from tests.jobs.sending import PUBLIC_URL, radar, signature
from tests.support import as_user
from turnkeep.contracts import frames

RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 8
IMPATIENT = aiohttp.ClientTimeout(sock_read=4)
PATIENT = aiohttp.ClientTimeout()
TRY_AGAIN = (None, 429, 503)


class Client:
    def __init__(self, http, fleet, run, seed):
        self.run = run
        self.plan = run.plan
        self.rng = random.Random(f"{seed} {run.plan.name}")
        self._http = http
        self._fleet = fleet

    async def play(self):
        async with asyncio.TaskGroup() as self.tasks:
            for delay in (0, *self.plan.repeats):
                self.tasks.create_task(self._after(delay))

    async def _after(self, delay):
        await asyncio.sleep(delay)
        await self.submit()

    async def send(self, purpose, method, path, *, read=None, about=None, headers=None, **options):
        """One request to either gateway. `read` takes over a 200's body."""
        slot = self.rng.choice(GATEWAYS)
        exchange = Exchange(purpose, self._fleet.name(slot), time.monotonic(), about=about)
        self.run.exchanges.append(exchange)
        options |= {"headers": as_user(self.plan.user) | (headers or {})}
        options |= {"timeout": PATIENT if self.plan.patient else IMPATIENT}
        with suppress(aiohttp.ClientError):
            async with self._http.request(method, self._fleet.processes[slot].url + path, **options) as response:
                streams = read and response.status == 200
                exchange.body = None if streams else _json(await response.read())
                exchange.status, exchange.answered_at = response.status, time.monotonic()
                if streams:
                    await read(response)
        return exchange

    async def insist(self, *request, **options):
        failures = 0
        while (exchange := await self.send(*request, **options)).status in TRY_AGAIN:
            await self.back_off(failures := failures + 1)
        return exchange

    async def back_off(self, failures):
        await asyncio.sleep(min(RETRY_SECONDS * 1.6**failures, LONGEST_RETRY_SECONDS) * self.rng.random())


class Browser(Client):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._path = f"/api/claude/runs/{self.plan.name}"

    async def submit(self):
        # A client that attached to a start which then failed is told so in the stream, and may ask again.
        while await self._watch() == "start_failed":
            status = await self.insist("probe", "GET", self._path)
            if status.status == 200 and (status.body["error"] or {}).get("code") == "start_failed":
                return

    async def _watch(self):
        """Read one stream to its `done`, and give the code of its error."""
        view, seen, disconnects = View(time.monotonic()), [], sorted(self.plan.disconnects)
        self.run.views.append(view)

        async def read(response):
            async for batch in _whole_frames(response):
                view.raw += batch
                for frame in frames.decode(batch):
                    seen.append(frame)
                    self._react(frame)
                if disconnects and len(seen) >= disconnects[0] and not frames.ends_stream(view.raw):
                    disconnects.pop(0)
                    response.close()
                    return

        failures = 0
        while not frames.ends_stream(view.raw):
            cursor = {"Last-Event-ID": str(seen[-1].id)} if seen else {}
            if seen and self.rng.random() < 0.8:
                exchange = await self.send("resume", "GET", f"{self._path}/stream", read=read, headers=cursor)
            else:
                exchange = await self.send("start", "POST", "/api/claude", read=read, headers=cursor, json=self._body())
            if exchange.status not in (200, *TRY_AGAIN):
                return None
            if not frames.ends_stream(view.raw):
                await self.back_off(failures := 0 if exchange.status == 200 else failures + 1)
        view.ended = time.monotonic()
        return next((frame.data["code"] for frame in seen if frame.event == "error"), None)

    def _body(self):
        name = self.plan.name
        body = {"run_id": name, "messages": [{"role": "user", "content": name}]}
        return body | {"conversation_id": name} if self.plan.in_conversation else body

    def _react(self, frame):
        if frame.event == "approval":
            self.tasks.create_task(self._answer(frame.data["id"]))
        if frame.id == self.plan.cancel_after and frame.event not in ("error", "done"):
            self.tasks.create_task(self.insist("cancel", "POST", f"{self._path}/cancel"))

    async def _answer(self, call_id):
        call = CallId.parse(call_id)
        answer = {"approved": self.plan.steps[call.step].tools[call.index].approved}
        await asyncio.sleep(self.rng.choice([0, self.rng.uniform(0, 2)]))
        await self.insist("answer", "POST", f"{self._path}/approvals/{call_id}", about=call_id, json=answer)

    async def look_back(self):
        """Once all is calm, ask for everything again."""

        async def read(response):
            self.run.replay = b"".join([batch async for batch in _whole_frames(response)])

        await self.insist("replay", "GET", f"{self._path}/stream", read=read)
        await self.insist("status", "GET", self._path)
        await self.insist("pry", "GET", self._path, headers=as_user("somebody-else"))
        if self.plan.in_conversation:
            await self.insist("history", "GET", f"/api/claude/conversations/{self.plan.name}")


class Sender(Client):
    async def submit(self):
        plan = self.plan
        body = json.dumps(radar(radar_id="watch", user_id=plan.user, prompt=plan.name, execution_id=plan.name)).encode()
        route = self.rng.choice(["/api/radar/run", "/api/radar/start"])
        headers = {"Content-Type": "application/json", "Upstash-Signature": signature(body, PUBLIC_URL + route)}
        await self.insist("start", "POST", route, data=body, headers=headers)
        while not any(callback.accepted for callback in self.run.callbacks):
            await asyncio.sleep(RETRY_SECONDS)

    async def look_back(self):
        await self.insist("status", "GET", "/api/radar/status", params={"id": "watch", "execution_id": self.plan.name})


async def _whole_frames(response):
    rest = b""
    async for chunk in response.content.iter_any():
        *whole, rest = (rest + chunk).split(b"\n\n")
        yield b"".join(part + b"\n\n" for part in whole if not part.startswith(b":"))


def _json(body):
    try:
        return json.loads(body)
    except ValueError:
        return {"text": body.decode(errors="replace")}
