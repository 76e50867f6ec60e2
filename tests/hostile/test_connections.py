"""Clients that send slowly, send for ever, or open too much."""

import asyncio
from itertools import chain, repeat

import pytest

from tests.chat.conftest import INLINE
from tests.hostile.conftest import head
from tests.support import OPERATOR_TOKEN, async_wait_until
from turnkeep.bootstrap import http_limits, process
from turnkeep.bootstrap.http_limits import MAX_HEAD_BYTES
from turnkeep.contracts.telemetry import StreamDropped
from turnkeep.gateway import bodies, sse
from turnkeep.testing import Hold, Text

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: gateway\r\n\r\n"
CHUNKED = {"Transfer_Encoding": "chunked"}
CHUNK = b"400\r\n" + b" " * 1024 + b"\r\n"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(http_limits, "HEAD_SECONDS", 0.3)
    monkeypatch.setattr(bodies, "PATIENCE_SECONDS", 0.3)


async def test_slow_headers_end_the_connection(chat, connect, impatient):
    for before in (b"", HEALTH):
        for start, drip in ((b"GET /healthz HTTP/1.1\r\nX: ", b"a"), (b"GET /", b"a"), (b"", b"\r\n")):
            wire = (await connect(chat.url)).send(chain([before + start], repeat(drip)), pause=0.02)
            assert await wire.is_hung_up() and wire.sent < MAX_HEAD_BYTES
    stalled = (await connect(chat.url)).send([b"GET /healthz HT"])
    assert await stalled.refusal() == (408, "request_timeout")


async def test_a_connection_that_says_nothing_is_closed(serve, connect, monkeypatch):
    monkeypatch.setattr(process, "KEEP_ALIVE_SECONDS", 0.2)
    chat = await serve(worker=False, **INLINE)
    assert await (await connect(chat.url)).is_hung_up()


async def test_the_header_time_out_spares_idle_connections_and_quiet_streams(chat, connect, model, impatient):
    model.on("long", Text("a", hold := Hold(), "b"))
    stream, fresh, used = await chat.start("long"), await connect(chat.url), await connect(chat.url)
    assert (await used.send([HEALTH]).response())[0] == 200
    assert await (await connect(chat.url)).send([b"G"]).is_hung_up()  # so the time has passed
    hold.release()
    assert (await stream.finish()).text == "ab"
    assert [(await wire.send([HEALTH]).response())[0] for wire in (fresh, used)] == [200, 200]


async def test_headers_are_taken_up_to_their_limit(chat, connect):
    room = MAX_HEAD_BYTES - len(head("GET /healthz", Cookie=""))
    wire = await connect(chat.url)
    for _ in range(2):
        assert (await wire.send([head("GET /healthz", Cookie="a" * room)]).response())[0] == 200
    assert await wire.send([head("GET /healthz", Cookie="a" * (room + 1))]).refusal() == (431, "headers_too_large")


async def test_nothing_but_a_body_may_go_on_for_ever(chat, connect):
    post = head("POST /api/claude", **CHUNKED)
    endless = [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nX: ", b"a"),
        (b"GET / HTTP/1.1\r\n", b"X: a\r\n"),
        (post + b"1;", b"a"),
        (post + b"0\r\n", b"Trailer: a\r\n"),
        (b"", HEALTH),
    ]
    for start, filler in endless:
        wire = (await connect(chat.url)).send(chain([start], repeat(filler * 1000)))
        assert await wire.is_hung_up() and wire.sent < 2**25


async def test_a_few_pipelined_requests_are_answered_in_turn(chat, connect):
    wire = (await connect(chat.url)).send([(HEALTH + head("GET /nothing")) * 4])
    assert [(await wire.response())[0] for _ in range(8)] == [200, 404] * 4


async def test_what_is_not_http_gets_the_usual_error(chat, connect):
    assert await (await connect(chat.url)).send([b"\x16\x03\x01\x02\x00"]).refusal() == (400, "invalid_request")


@pytest.mark.parametrize("route", ["POST /api/claude", "POST /api/operator/surfaces/chat/kill"])
async def test_a_slow_body_is_refused_however_fast_it_began(chat, connect, impatient, route):
    burst = b" " * (2**23 if route.endswith("claude") else 1000)
    pieces = chain([head(route, Content_Length=2**24), burst], repeat(b" "))
    wire = (await connect(chat.url)).send(pieces, pause=0.02)
    assert await wire.refusal() == (408, "request_timeout") and await wire.is_hung_up()


async def test_a_stranger_cannot_make_an_operator_route_read_a_large_body(chat, connect):
    kill = head("POST /api/operator/surfaces/chat/kill", Authorization="Bearer wrong", **CHUNKED)
    wire = (await connect(chat.url)).send(chain([kill], repeat(CHUNK)))
    status, error = await wire.response()
    assert status == 413 and "65,536 bytes" in error["message"]
    operator = chat.acting_as(headers={"Authorization": f"Bearer {OPERATOR_TOKEN}"})
    assert (await operator.call("POST", "/api/operator/surfaces/chat/kill", json={"reason": "drill"}))[0] == 200


async def test_the_rest_of_a_refused_body_is_not_read_for_ever(chat, connect, impatient):
    pieces = chain([head("POST /api/claude", Authorization="Bearer wrong", **CHUNKED)], repeat(CHUNK))
    wire = (await connect(chat.url)).send(pieces, pause=0.001)
    assert await wire.refusal() == (401, "unauthorized") and await wire.is_hung_up()


async def test_large_bodies_share_a_budget_that_small_ones_do_not_need(chat, connect, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_ARRIVING_BYTES", 2**20)
    unfinished = (await connect(chat.url)).send([head("POST /api/claude", Content_Length=2**20), b" " * (2**20 - 1)])

    async def large_turn_gets(status):
        return (await chat.turn("x" * 100_000)).status == status

    await async_wait_until(lambda: unfinished.sent >= 2**20)
    await async_wait_until(lambda: large_turn_gets(503))
    assert (await chat.turn("hi")).outcome == "completed"
    unfinished.close()
    await async_wait_until(lambda: large_turn_gets(200))


async def test_readers_are_capped_for_each_user_and_for_the_gateway(serve, model):
    chat = await serve(worker=False, TURNKEEP_USER_READERS=20, TURNKEEP_MAX_READERS=30, **INLINE)
    model.on("long", *[Text("a", hold := Hold(), "b")] * 2)
    opened = []
    for user, room, refusal in ((chat, 19, (429, "too_many_readers")), (chat.acting_as("bob"), 9, (503, "overloaded"))):
        await (await user.start("long", run_id="r")).until("text")
        streams = await asyncio.gather(*(user.resume("r") for _ in range(60)))
        assert sum(stream.status == 200 for stream in streams) == room
        assert {(stream.status, stream.error["code"]) for stream in streams if stream.error} == {refusal}
        opened += [stream for stream in streams if not stream.error]
    assert (await chat.acting_as("eve").start("never")).status == 503 and not model.calls("never")

    async def has_room():
        return (await chat.resume("r")).status == 200

    opened.pop(0).close()
    await async_wait_until(has_room)
    hold.release()
    assert {(await stream.finish()).text for stream in opened} == {"ab"}


async def test_a_client_that_never_reads_is_dropped_and_the_run_goes_on(chat, connect, model, monkeypatch):
    monkeypatch.setattr(sse, "TICK_SECONDS", 0.5)
    model.on("long", Text(*["x" * 100_000] * 160, hold := Hold(), "."))
    (await chat.start("long", run_id="r")).close()
    await async_wait_until(lambda: hold.reached.is_set() and chat.service.emitted(StreamDropped))
    (await connect(chat.url)).send([head("GET /api/claude/runs/r/stream")])
    await async_wait_until(lambda: len(chat.service.emitted(StreamDropped)) == 2)
    hold.release()
    await async_wait_until(lambda: chat.has_status("r", "completed"), interval=0.3)
