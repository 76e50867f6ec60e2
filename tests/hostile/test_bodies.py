"""Bodies past each limit, against a real process whose memory is watched."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.chat.conftest import INLINE
from tests.hostile.conftest import head
from tests.support.chat import ChatClient
from turnkeep.contracts import jsonio
from turnkeep.dispatch.chat_request import MAX_MESSAGES
from turnkeep.gateway.bodies import MAX_BODY_BYTES, MAX_VALUES
from turnkeep.gateway.json_values import ValueCounter

MB = 2**20
ROUTES = ["/api/claude", "/api/ai-sdk/chat", "/api/radar/start", "/api/radar/schedules"]
HI = {"role": "user", "content": "hi"}

awkward_text = st.text('\\",[{:a é\n', max_size=8)
values = st.recursive(
    st.none() | st.integers(0, 9) | awkward_text,
    lambda inner: st.lists(inner) | st.dictionaries(awkward_text, inner),
    max_leaves=20,
)


def count_of(value):
    if not isinstance(value, dict | list):
        return 0
    return max(len(value), 1) + sum(map(count_of, value.values() if isinstance(value, dict) else value))


@given(values, st.lists(st.integers(0, 6)))
@settings(derandomize=True, deadline=None, database=None, max_examples=300)
def test_values_are_counted_the_same_however_the_text_is_split(value, lengths):
    text, counter = jsonio.dumps(value), ValueCounter()
    for length in [*lengths, len(text)]:
        counter.feed(text[:length])
        text = text[length:]
    assert (counter.count, counter.depth) == (count_of(value), 0)


def peak_memory(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="peak memory is read from /proc")
async def test_input_past_a_limit_is_refused_early_and_in_bounded_memory(cluster, model, connect, http):
    gateway = cluster.serve(worker=False, env=model.environment | INLINE)
    before = peak_memory(gateway)

    async def post(route, *pieces, length=None):
        start = head(f"POST {route}", Content_Length=length or sum(map(len, pieces)))
        wire = (await connect(gateway.url)).send([start, *pieces])
        status, error = await wire.response()
        wire.close()
        return status, error["message"]

    too_many = (413, "The body has more than 500,000 JSON values.")
    for route in ROUTES:
        # Neither body is ever sent whole, so the answer cannot have waited for it.
        assert await post(route, length=MAX_BODY_BYTES + 1) == (413, "The body is over the limit of 33,554,432 bytes.")
        assert await post(route, b"[", b"[]," * MAX_VALUES, length=MAX_BODY_BYTES) == too_many

    route = ROUTES[0]
    for unit in (b"{},", b"0,", b'"",'):
        assert await post(route, b'{"messages":[', unit * MB, length=MAX_BODY_BYTES) == too_many
    for deep in (b"[" * 100_000, b'{"a":' * MB):
        assert await post(route, deep) == (400, "The body nests deeper than 128 levels.")
    assert (await post(route, b'"' * (MAX_BODY_BYTES - 1)))[0] == 400

    unknown = {"messages": [HI]} | dict.fromkeys(map(str, range(MAX_VALUES - 10)), 0)
    for body, cause in (({"messages": [HI] * (MAX_MESSAGES + 1)}, "at most 100000"), (unknown, "unknown")):
        status, message = await post("/api/claude", jsonio.dumps(body))
        assert status == 400 and cause in message
    assert (await post("/api/claude/runs/r/approvals/t", b" " * 5000))[0] == 413

    assert peak_memory(gateway) - before < 400 * MB
    assert (await ChatClient(http, gateway.url).turn("hi")).outcome == "completed"


async def test_json_inside_a_message_is_only_text(chat, model):
    pasted = json.dumps([{"a": [], "b": "\\"}] * MAX_VALUES)
    assert (await chat.turn(f"{pasted}\nSum it up")).text == "Echo: Sum it up"
    assert model.requests[0].user_text.startswith(pasted)
