"""All that the checker may know. Times are `time.monotonic()`, which the processes of one machine share."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.chaos.plans import Plan


class CallId(NamedTuple):
    """A tool call's id and argument. `serial` names the model call that asked for it."""

    run: str
    step: int
    index: int
    serial: int

    def __str__(self):
        return "_".join(map(str, self))

    @classmethod
    def parse(cls, text):
        run, *numbers = text.split("_")
        return cls(run, *map(int, numbers))


def words_of(serial, count):
    """Each model call has words of its own, so that two attempts can never be spliced unnoticed."""
    return [f"{serial}:{position} " for position in range(count)]


@dataclass
class ModelCall:
    serial: int
    step: int
    at: float
    process: str
    broke: bool = False
    told: dict[CallId, str] = field(default_factory=dict)
    """The tool results in its request."""


@dataclass
class ToolRun:
    call: CallId
    tool: str
    key: str
    at: float
    process: str
    ended: bool = False


@dataclass
class Exchange:
    """One HTTP request. `status` is None if no answer came."""

    purpose: str
    gateway: str
    at: float
    status: int | None = None
    body: dict | None = None
    answered_at: float = math.inf
    about: str | None = None


@dataclass
class View:
    """The frames that one client got, over however many connections."""

    began: float
    raw: bytes = b""
    ended: float = math.inf


@dataclass
class Callback:
    at: float
    webhook_id: str
    body: dict
    signed: bool
    accepted: bool


@dataclass
class Run:
    plan: Plan
    exchanges: list[Exchange] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    tool_runs: list[ToolRun] = field(default_factory=list)
    callbacks: list[Callback] = field(default_factory=list)
    gave_up: bool = False
    """One of its clients was still waiting when time ran out."""
    replay: bytes = b""

    def sent(self, *purposes):
        return [exchange for exchange in self.exchanges if exchange.purpose in purposes]

    def answer_to(self, purpose):
        """The body of the last 200."""
        return next((each.body for each in reversed(self.sent(purpose)) if each.status == 200), None)


@dataclass
class Fault:
    """A blow as it really fell. Each start of a process has a name of its own, such as `worker-a.2`."""

    kind: str
    target: str
    began: float
    ended: float = math.inf

    def overlaps(self, start, end):
        return self.began <= end and start <= self.ended


@dataclass
class Key:
    name: str
    expires: bool
    fields: dict[str, str] = field(default_factory=dict)


@dataclass
class Evidence:
    runs: dict[str, Run]
    faults: list[Fault] = field(default_factory=list)
    keys: list[Key] = field(default_factory=list)
    mishaps: list[str] = field(default_factory=list)
    """What belongs to no run, such as a process that ended by itself."""
    gateways_work: bool = False
    """Whether each gateway has a worker inside it too."""

    def backdate_last_words(self):
        """A busy stand-in may read a request only after its sender has been killed."""
        killed = {fault.target: fault.began for fault in self.faults if fault.kind == "kill"}
        for run in self.runs.values():
            for call in run.model_calls:
                call.at = min(call.at, killed.get(call.process, math.inf))
