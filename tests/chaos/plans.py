"""What a seed decides: each run's course, and the schedule of faults. Timing is the machine's own."""

import random
from dataclasses import dataclass

USERS = 40
MODEL_FAULTS = ("reset", "eof", "overloaded", "server_error", 429, 500, 529)
ATTEMPTS = 3
"""The product's default, for a run and for each of its model calls."""

GATEWAYS = ("gateway-a", "gateway-b")
WORKERS = ("worker-a", "worker-b")
SURFACES = ("chat", "radar")
FAULT_EVERY_SECONDS = 3.5
FLIP_EVERY_SECONDS = 5


@dataclass(frozen=True)
class ToolPlan:
    name: str
    seconds: float = 0
    approved: bool = True


@dataclass(frozen=True)
class StepPlan:
    words: int
    tools: tuple[ToolPlan, ...] = ()
    faults: tuple[str | int, ...] = ()
    """How the step's first model calls break."""


@dataclass(frozen=True)
class Plan:
    name: str
    user: str
    steps: tuple[StepPlan, ...]
    at: float = 0
    is_job: bool = False
    doomed: bool = False
    """The model never gets through the last step."""
    repeats: tuple[float, ...] = ()
    """Seconds after which the same request is sent again, by another client."""
    cancel_after: int | None = None
    """Frames."""
    disconnects: tuple[int, ...] = ()
    patient: bool = True
    """Never leaves a silent connection, so a stream that stalls is not hidden by a resume."""
    in_conversation: bool = False
    refused_callbacks: int = 0


@dataclass(frozen=True)
class Blow:
    at: float
    kind: str
    target: str
    seconds: float = 0


@dataclass(frozen=True)
class Flip:
    at: float
    surface: str
    value: str


def plan_runs(seed, turns, jobs, seconds):
    rng = random.Random(f"runs {seed}")
    return [
        _plan_run(rng, f"{kind}-{number}", (number + rng.random()) * seconds / count, is_job=kind == "job")
        for kind, count in (("turn", turns), ("job", jobs))
        for number in range(count)
    ]


def _plan_run(rng, name, at, *, is_job):
    def some(chance, make):
        return tuple(make() for _ in range(rng.randint(1, 2))) if rng.random() < chance else ()

    def tool():
        name = rng.choice(["look", "look", "pay", "pay", "pay", *([] if is_job else ["order", "order"])])
        return ToolPlan(name, round(rng.uniform(0, 0.6), 2), name != "order" or rng.random() < 0.7)

    def step(tools):
        return StepPlan(rng.randint(4, 14), tools, some(0.1, lambda: rng.choice(MODEL_FAULTS)))

    steps = (*(step(some(1, tool)) for _ in range(rng.randint(1, 3))), step(()))
    return Plan(
        name,
        f"user-{rng.randrange(USERS)}",
        steps,
        at,
        is_job,
        doomed=rng.random() < 0.02,
        repeats=some(0.3, lambda: rng.choice([0, 0, rng.uniform(0, 2), rng.uniform(2, 10)])),
        cancel_after=rng.randint(1, 35) if not is_job and rng.random() < 0.12 else None,
        disconnects=some(0.4, lambda: rng.randint(1, 35)),
        patient=rng.random() < 0.5,
        in_conversation=not is_job and rng.random() < 0.4,
        refused_callbacks=rng.choice([0] * 8 + [1, 2]),
    )


def plan_blows(seed, seconds):
    """Dealt from shuffled decks, so that even a short run meets every kind."""
    rng = random.Random(f"blows {seed}")
    deck = [(kind, role) for kind in ("kill", "freeze", "sigterm") for role in (GATEWAYS, WORKERS)]
    deck += [("restart", ["redis"]), ("restart", ["temporal"])]
    count = max(len(deck), round(seconds / FAULT_EVERY_SECONDS))
    dealt, blows, last_hit = [], [], {}
    for number in range(count):
        dealt = dealt or rng.sample(deck, len(deck))
        kind, targets = dealt.pop()
        target = min(rng.sample(targets, len(targets)), key=lambda name: last_hit.get(name, -1))
        last_hit[target] = number
        # A freeze outlasts the lease and the heartbeat, so that the process wakes to find its runs taken.
        lasts = {"freeze": rng.uniform(7, 11), "restart": rng.uniform(0, 4)}.get(kind, 0)
        blows.append(Blow(2 + (number + rng.random()) * (seconds - 4) / count, kind, target, lasts))
    return blows


def plan_flips(seed, seconds):
    rng = random.Random(f"flips {seed}")
    values = ["on", "off", "on", "50%"]
    return [
        Flip(rng.uniform(0, 1) + number * FLIP_EVERY_SECONDS, surface, values[(number + offset) % len(values)])
        for offset, surface in enumerate(SURFACES)
        for number in range(int(seconds / FLIP_EVERY_SECONDS))
    ]
