"""Listing and looking up runs, among more than one page of them."""

import asyncio

import pytest

from turnkeep.contracts import endings
from turnkeep.contracts.dispatch import Decision
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.runs import RunRef
from turnkeep.runs.desk import listing
from turnkeep.runs.desk.listing import Filter, list_runs
from turnkeep.runs.desk.lookup import find_run
from turnkeep.store.claims import Claim
from turnkeep.store.keys import member
from turnkeep.store.opened import open_store

SURFACES = ["chat", "radar"]


@pytest.fixture
async def store(redis_url, deployment):
    async with open_store(redis_url, deployment) as store:
        yield store


async def add(store, ref, user=None, path="workflow"):
    await store.claims.claim(Claim(ref, user or ref.owner, {}), Decision(path, "redis-override"))


async def add_many(store, count):
    """At once, so that many share a millisecond."""
    refs = [RunRef(SURFACES[n % 2], f"owner-{n % 7}", f"run-{n}") for n in range(count)]
    paths = ["inline" if n % 5 == 0 else "workflow" for n in range(count)]
    await asyncio.gather(*(add(store, ref, path=path) for ref, path in zip(refs, paths, strict=True)))
    return dict(zip(refs, paths, strict=True))


@pytest.mark.parametrize(
    "wanted", [Filter(), Filter(path="inline"), Filter(user_id="owner-3"), Filter(status="running", path="inline")]
)
async def test_pages_give_each_run_once_while_new_ones_arrive(store, wanted, monkeypatch):
    monkeypatch.setattr(listing, "MOST_EXAMINED", 90)
    runs, found, cursor = await add_many(store, 600), [], None
    while cursor or not found:
        page = await list_runs(store, SURFACES, wanted, 37, cursor)
        found, cursor = found + page["runs"], page["next"]
        await add(store, RunRef("radar", "owner-9", f"late-{len(found)}"))
    expected = [
        ref for ref, path in runs.items() if wanted.path in (None, path) and wanted.user_id in (None, ref.owner)
    ]
    assert sorted(run["ref"] for run in found) == sorted(map(member, expected))
    assert [run["created_at"] for run in found] == sorted((run["created_at"] for run in found), reverse=True)


async def test_a_filter_that_nothing_passes_reads_a_bounded_number_of_runs(store, redis, monkeypatch):
    monkeypatch.setattr(listing, "MOST_EXAMINED", 100)
    await add_many(store, 600)
    before = redis.info("commandstats")["cmdstat_hgetall"]["calls"]
    page = await list_runs(store, SURFACES, Filter(status="failed"), 20, None)
    assert page["runs"] == [] and page["next"]
    assert redis.info("commandstats")["cmdstat_hgetall"]["calls"] - before < 300


async def test_an_old_live_run_is_found_behind_any_number_of_settled_ones(store, redis, monkeypatch):
    monkeypatch.setattr(listing, "MOST_EXAMINED", 10)
    await add(store, stuck := RunRef("chat", "ann", "stuck"))
    for ref in await add_many(store, 50):
        await store.runs.seal(ref, endings.CANCELLED)
        redis.zrem(store.database.keys.run(ref).deadlines, member(ref))
    page = await list_runs(store, SURFACES, Filter(status="running"), 20, None)
    assert [run["ref"] for run in page["runs"]] == [member(stuck)]


async def test_an_id_is_found_as_it_is_pasted(store):
    await add(store, ref := RunRef("chat", "auth0|a/b", "r-1"))
    await add(store, RunRef("chat", "ann", "r-10"))
    await add(store, dotted := RunRef("radar", "x", "r-1."))
    pasted = [" r-1\n", "`r-1`", "run r-1,", 'run_id="r-1"', '"run_id": "r-1",', "X-Run-Id: r-1", member(ref)]
    for text in [*pasted, "chat/auth0|a/b/r-1"]:
        assert (await find_run(store, SURFACES, text)).ref == ref
    assert (await find_run(store, SURFACES, "r-1.")).ref == dotted


@pytest.mark.parametrize(
    ("pasted", "code"),
    [
        ("r-", "not_found"),
        ("r-*", "not_found"),
        ("''", "not_found"),
        (" ", "invalid_request"),
        ("\udcff", "invalid_request"),
    ],
)
async def test_a_part_or_a_pattern_names_no_run(store, pasted, code):
    await add(store, RunRef("chat", "ann", "r-1"))
    with pytest.raises(Refusal) as refused:
        await find_run(store, SURFACES, pasted)
    assert refused.value.code == code
