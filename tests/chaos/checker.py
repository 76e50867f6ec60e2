"""Holds the evidence of a trial against the promises."""

from collections import Counter
from typing import NamedTuple

from tests.chaos.causes import Causes
from tests.chaos.jobs import check_job, job_outcome
from tests.chaos.leaks import leaks
from tests.chaos.turns import check_turn, turn_outcome

LEAST_COMPLETED = 0.75
"""Of the runs that were meant to complete. Each failure needs its own excuse too."""
LEAST_COMPLETED_OF_FEW = 0.5
FEW = 100
"""In a short trial, one gateway's death can rightly take a fifth of the turns."""

_PASSING = (None, 429, 503)
_STATUSES = {"start": (200, 202), "answer": (200, 409), "probe": (200, 404), "pry": (404,)}


class Violation(NamedTuple):
    rule: str
    run: str | None
    detail: str


def check(evidence):
    """Each broken promise. An empty list is a pass."""
    found = [Violation("mishap", None, mishap) for mishap in evidence.mishaps]
    found += [Violation("leak", None, leak) for leak in leaks(evidence.keys)]
    for name, run in evidence.runs.items():
        rules = check_job if run.plan.is_job else check_turn
        found += [
            Violation(rule, name, detail) for rule, detail in (*_requests(run), *rules(run, Causes(evidence, run)))
        ]
    return found + [Violation("proves-little", None, detail) for detail in _shortfalls(evidence)]


def outcomes(evidence, *, jobs):
    """Counts by path and outcome."""
    return Counter(
        ((run.answer_to("status") or {}).get("dispatch_path", "unknown"), _outcome(run))
        for run in evidence.runs.values()
        if run.plan.is_job == jobs
    )


def _outcome(run):
    return job_outcome(run) if run.plan.is_job else turn_outcome(run)


def _requests(run):
    if run.gave_up:
        yield "unfinished", "a client was still waiting when time ran out"
    for exchange in run.exchanges:
        if exchange.status not in (*_PASSING, *_STATUSES.get(exchange.purpose, (200,))):
            yield (
                "bad-answer",
                f"{exchange.gateway} answered a {exchange.purpose} with {exchange.status} {exchange.body}",
            )


def _shortfalls(evidence):
    """A service that fails everything, or a trial that used one path, breaks no other rule."""
    for kind, jobs in (("turns", False), ("jobs", True)):
        meant = [
            run
            for run in evidence.runs.values()
            if run.plan.is_job == jobs and not run.plan.doomed and run.plan.cancel_after is None
        ]
        completed = [run for run in meant if _outcome(run) == "completed"]
        if len(completed) < (LEAST_COMPLETED_OF_FEW if len(meant) < FEW else LEAST_COMPLETED) * len(meant):
            yield f"only {len(completed)} of {len(meant)} {kind} completed"
        counts = outcomes(evidence, jobs=jobs)
        for path in ("workflow", "inline") if len(meant) >= 40 else ():
            if not counts[path, "completed"]:
                yield f"no {kind} completed on the {path} path"
