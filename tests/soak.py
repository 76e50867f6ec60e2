"""`python -m tests.soak [--minutes N]`: steady mixed traffic, which fails if a process grows.

The traffic is the chaos run's, with its tools, approvals, cancels, disconnects, model faults and jobs, and the same
checker. No process is harmed, so that each keeps whatever it leaks.
"""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from tests.chaos.checker import check
from tests.chaos.evidence import Evidence, Run
from tests.chaos.fleet import open_fleet
from tests.chaos.plans import plan_flips, plan_runs
from tests.chaos.report import findings, keep_stories, summary
from tests.chaos.trial import play
from tests.support.environment import isolate

TURNS_PER_SECOND = 6
JOBS_PER_SECOND = 2
PERIODS = 10
WARM_UP_PERIODS = 4
"""Pools and bounded caches fill meanwhile."""


class Sample(NamedTuple):
    megabytes: float
    threads: float
    descriptors: float


ALLOWED_GROWTH = Sample(megabytes=6, threads=8, descriptors=16)


def by_period(samples):
    """Medians, because what is in use swings with the runs that are in flight."""
    cuts = [len(samples) * number // PERIODS for number in range(PERIODS + 1)]
    return [Sample(*map(median, zip(*samples[cuts[at] : cuts[at + 1]], strict=True))) for at in range(PERIODS)]


def growth(periods):
    """From the first period after the warm-up to the last."""
    return Sample(*(last - first for first, last in zip(periods[WARM_UP_PERIODS], periods[-1], strict=True)))


def excesses(periods):
    return [
        f"{name} grew by {grown:.1f}, and {allowed} is allowed"
        for name, grown, allowed in zip(Sample._fields, growth(periods), ALLOWED_GROWTH, strict=True)
        if grown > allowed
    ]


async def _watch(fleet, until):
    samples = defaultdict(list)
    while time.monotonic() < until:
        for slot, child in fleet.processes.items():
            process = psutil.Process(child.pid)
            samples[slot].append(Sample(process.memory_info().rss / 2**20, process.num_threads(), process.num_fds()))
        await asyncio.sleep(1)
    return {slot: by_period(taken) for slot, taken in samples.items()}


async def _soak(fleet, evidence, seed, seconds):
    until, flips = time.monotonic() + seconds, plan_flips(seed, seconds)
    periods, _ = await asyncio.gather(_watch(fleet, until), play(fleet, evidence, seed, [], flips, until=until))
    return periods


def _print_table(processes, minutes):
    ends = "".join(f"{minutes * (number + 1) / PERIODS:7.1f}" for number in range(PERIODS))
    print(f"{'Median up to minute':24}{ends}  after warm-up")
    for index, name in enumerate(Sample._fields):
        for slot, periods in processes.items():
            values = "".join(f"{period[index]:7.1f}" for period in periods)
            print(f"{slot:11}{name:13}{values}{growth(periods)[index]:+9.1f}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description="Check that no process grows.")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not options.minutes >= 1:
        parser.error("--minutes must be at least 1")
    isolate(os.environ)
    seconds, folder = options.minutes * 60, Path(tempfile.mkdtemp(prefix="turnkeep-soak-"))
    turns, jobs = int(seconds * TURNS_PER_SECOND), int(seconds * JOBS_PER_SECOND)
    print(f"Up to {turns} turns and {jobs} jobs in {options.minutes:g} minutes, with logs in {folder}", flush=True)
    runs = {plan.name: Run(plan) for plan in plan_runs(options.seed, turns, jobs, seconds)}
    evidence = Evidence(runs, gateways_work=True)
    with open_fleet(folder, evidence) as fleet:
        processes = asyncio.run(_soak(fleet, evidence, options.seed, seconds))

    _print_table(processes, options.minutes)
    print(summary(evidence))
    evidence.mishaps += [f"{slot}: {excess}" for slot, periods in processes.items() for excess in excesses(periods)]
    if violations := check(evidence):
        keep_stories(evidence, violations, folder)
        print(f"{findings(violations)}\nThe soak FAILED. Its logs are in {folder}")
        return 1
    shutil.rmtree(folder)
    print("The soak passed.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
