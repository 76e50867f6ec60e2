"""Plays planned runs and faults against a fleet, and gathers the evidence."""

import asyncio
import math
import time

from tests.chaos.clients import Browser, Sender
from tests.chaos.evidence import Evidence, Run
from tests.chaos.fleet import open_fleet
from tests.chaos.forking import ForkingCluster
from tests.chaos.leaks import leaks
from tests.chaos.plans import plan_blows, plan_flips, plan_runs
from tests.support.chat import http_session

RUNS_PER_SECOND = 8.5
SHORTEST_SECONDS = 25
MOST_IN_FLIGHT = 90
PLACE_SECONDS = 45
"""A run that hangs gives up its place, so that the trial still ends."""
LEAD_SECONDS = 1.5
"""Of traffic before each blow, so that it falls on work in progress."""
FINISH_SECONDS = 120
"""How long runs get to finish after the last fault."""
SETTLE_SECONDS = 45


def run_chaos(folder, seed, turns, jobs):
    """Even seeds put a worker in each gateway too, as `serve` does. Every third gives each model call an activity."""
    seconds = max(SHORTEST_SECONDS, (turns + jobs) / RUNS_PER_SECOND)
    runs = {plan.name: Run(plan) for plan in plan_runs(seed, turns, jobs, seconds)}
    evidence = Evidence(runs, gateways_work=seed % 2 == 0)
    env = {"TURNKEEP_SLICE_SECONDS": 0} if seed % 3 == 0 else {}
    with open_fleet(folder, evidence, env, ForkingCluster) as fleet:
        asyncio.run(play(fleet, evidence, seed, plan_blows(seed, seconds), plan_flips(seed, seconds)))
    return evidence


async def play(fleet, evidence, seed, blows, flips, *, until=math.inf):
    """Runs that have not begun by `until` are dropped."""
    async with http_session() as http:
        clients = [(Sender if run.plan.is_job else Browser)(http, fleet, run, seed) for run in evidence.runs.values()]
        playing = await _follow_schedule(fleet, clients, blows, flips, until)
        clients = list(playing.values())
        for name in evidence.runs.keys() - {client.plan.name for client in clients}:
            del evidence.runs[name]
        await _finish(playing)

        deadline = time.monotonic() + SETTLE_SECONDS
        while any(leaks(await asyncio.to_thread(fleet.read_keys))) and time.monotonic() < deadline:
            await asyncio.sleep(1)
        few_at_once = asyncio.Semaphore(20)

        async def look_back(client):
            async with few_at_once:
                await client.look_back()

        await _finish({asyncio.create_task(look_back(each)): each for each in clients if not each.run.gave_up})
    evidence.keys = await asyncio.to_thread(fleet.read_keys)
    fleet.collect()
    evidence.backdate_last_words()


async def _follow_schedule(fleet, clients, blows, flips, until):
    """The schedule's clock stops while the machine is behind, so a slow one is not simply overloaded."""
    playing, places = {}, asyncio.Semaphore(MOST_IN_FLIGHT)

    async def keep_place(task):
        await asyncio.wait([task], timeout=PLACE_SECONDS)
        places.release()

    events = [(client.plan.at, "run", client) for client in clients] + [(flip.at, "flip", flip) for flip in flips]
    events += [(blow.at, "blow", blow) for blow in blows] + [(blow.at - LEAD_SECONDS, "wait", None) for blow in blows]
    now = 0
    async with asyncio.TaskGroup() as tasks:
        for at, kind, event in sorted(events, key=lambda each: each[0]):
            await asyncio.sleep(at - now)
            now = at
            if time.monotonic() > until:
                break
            if kind == "run":
                await places.acquire()
                playing[task := asyncio.create_task(event.play())] = event
                tasks.create_task(keep_place(task))
            elif kind == "wait":
                await fleet.catch_up()
            else:
                tasks.create_task(fleet.strike(event) if kind == "blow" else fleet.flip(event))
    return playing


async def _finish(clients):
    done, pending = await asyncio.wait(clients, timeout=FINISH_SECONDS) if clients else ((), ())
    for task in pending:
        clients[task].run.gave_up = True
        task.cancel()
    await asyncio.gather(*pending, return_exceptions=True)
    for task in done:
        task.result()
