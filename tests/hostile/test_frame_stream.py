"""Whatever the batching and the timing, a reader gets exactly the frames from its cursor on."""

import asyncio
import random

import pytest

from turnkeep.contracts import frames
from turnkeep.contracts.dispatch import CHAT, Decision
from turnkeep.contracts.outcomes import Finished, Transcript
from turnkeep.contracts.runs import RunRef
from turnkeep.runs import reader as reading
from turnkeep.runs.reader import Reader
from turnkeep.store import frames as stored_frames
from turnkeep.store.claims import Claim
from turnkeep.store.opened import open_store

RUNS = 15
TEXTS = ["a", "", " ", "\n\n", "\r", "\n\nid: 3\n", "\nevent: done\n", "data: {}", "\u2028\x85", "😀", "\0", "x" * 700]


async def dawdle(chance):
    for _ in range(chance.choice([0, 0, 0, 1, 2, 5])):
        await asyncio.sleep(chance.choice([0, 0, 0, 0.001]))


async def follow(store, ref, first, chance):
    """Reads slowly or fast, and now and then leaves and resumes."""
    received = b""
    while True:
        await dawdle(chance)
        reader = Reader(store, None, ref, first + frames.count(received))  # no ender: nothing may seem lost
        try:
            await reader.open()
            while not reader.finished and chance.random() > 0.05:
                received += await reader.read()
                await dawdle(chance)
            if reader.finished:
                return first, received
        finally:
            reader.close()


async def one_run(stores, ref, chance):
    """Slices move between two stores, which share only Redis, as two processes do."""
    claim, sent, followers = Claim(ref, ref.owner, {}), [], []
    await stores[0].claims.claim(claim, Decision("inline", "env-default"))

    def add_reader(stored):
        first = chance.choice([0, stored, chance.randint(0, stored)])
        following = follow(chance.choice(stores), ref, first, random.Random(chance.random()))
        followers.append(asyncio.create_task(following))

    add_reader(0)
    for slices_left in reversed(range(chance.randint(1, 3))):
        store = chance.choice(stores)
        writer = (await store.fences.take(claim.ticket, None)).writer
        with store.fences.holding(writer):
            for _ in range(chance.randint(1, 60)):
                sent.append(("thinking", {"delta": "".join(chance.choices(TEXTS, k=chance.randint(1, 3)))}))
                writer.emit(*sent[-1])
                await dawdle(chance)
                if chance.random() < 0.1:
                    await writer.commit()
                if chance.random() < 0.15:
                    add_reader(writer.stored_frames)
            await (writer.release() if slices_left else writer.finish(Finished("completed", Transcript())))
    for _ in range(3):
        add_reader(len(sent) + 1)

    async with asyncio.timeout(60):
        followed = await asyncio.gather(*followers)
    for first, received in followed:
        got = list(frames.decode(received))
        assert [frame.id for frame in got] == list(range(first, len(sent) + 1))
        assert [(frame.event, frame.data) for frame in got[:-1]] == sent[first:]
        assert first > len(sent) or got[-1].event == "done"
        assert len(received.decode().splitlines()) == 4 * len(got)


@pytest.mark.parametrize("seed", range(6))
async def test_any_batching_and_any_resume_point_give_the_same_frames(redis_url, deployment, monkeypatch, seed):
    monkeypatch.setattr(stored_frames, "PAGE_BATCHES", [1, 3, 500][seed % 3])
    monkeypatch.setattr(reading, "BUFFER_BYTES", [100, 2**18][seed % 2])
    async with open_store(redis_url, deployment) as here, open_store(redis_url, deployment) as there:
        runs = (one_run([here, there], RunRef(CHAT, "ada", f"r{n}"), random.Random(f"{seed}/{n}")) for n in range(RUNS))
        await asyncio.gather(*runs)
