"""The one object that an app hands to Turnkeep."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from turnkeep.agent import Agent
from turnkeep.app.hooks import TurnRecord, TurnRequest
from turnkeep.app.jobs import Job, JobCall
from turnkeep.app.radar import RADAR, radar_job
from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.jsonio import Json

BeforeTurn = TypeVar("BeforeTurn", bound=Callable[[TurnRequest], Any])
AfterTurn = TypeVar("AfterTurn", bound=Callable[[TurnRecord], Any])
Gate = TypeVar("Gate", bound=Callable[[JobCall], Any])

JOB_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
RESERVED_NAMES = frozenset({CHAT, "claude", "ai-sdk", "internal", "operator", "smoke", "user"})
"""A job's name is part of its routes and settings, where these are taken."""


class App:
    def __init__(
        self,
        *,
        chat: Agent | None = None,
        radar: Agent | None = None,
        agents: Mapping[str, Agent] | None = None,
        lifespan: Callable[["App"], AbstractAsyncContextManager[Any]] | None = None,
    ) -> None:
        """
        Args:
            chat: Answers chat turns.
            radar: Checks radars.
            agents: Other chat agents, by name, for `before_turn` to choose from.
            lifespan: Entered once in each process. What it yields is `resources` in tools and hooks.
        """
        self.agents = dict(agents or {})
        if CHAT in self.agents:
            raise SetupError('"chat" cannot be a name in agents. Pass that agent as App(chat=...).')
        if chat is not None:
            self.agents[CHAT] = chat
        for name, agent in self.agents.items():
            _require_agent(name, agent)
        self.lifespan = lifespan
        self.jobs: dict[str, Job] = {}
        self.before_turn_hook: Callable[[TurnRequest], Any] | None = None
        self.after_turn_hook: Callable[[TurnRecord], Any] | None = None
        if radar is not None:
            self.job(RADAR, agent=radar)

    def before_turn(self, hook: BeforeTurn) -> BeforeTurn:
        """Runs in the gateway before a new turn is claimed. It may raise `Reject`, or return a `TurnPlan`."""
        _require_unset("before_turn", self.before_turn_hook)
        self.before_turn_hook = hook
        return hook

    def after_turn(self, hook: AfterTurn) -> AfterTurn:
        """Gets each finished turn at least once. If it raises, it is called again for up to a day."""
        _require_unset("after_turn", self.after_turn_hook)
        self.after_turn_hook = hook
        return hook

    def gate(self, job: str) -> Callable[[Gate], Gate]:
        """Runs before a job is analysed. It may raise `SkipJob` or `FailJob`."""
        if job not in self.jobs:
            raise SetupError(f"There is no job {job!r} to gate. Declare it first, with app.job(...).")

        def register(hook: Gate) -> Gate:
            _require_unset(f"gate for {job!r}", self.jobs[job].gate)
            self.jobs[job].gate = hook
            return hook

        return register

    def job(
        self,
        name: str,
        *,
        agent: Agent,
        input: type[BaseModel] | None = None,
        output: type[BaseModel] | None = None,
        prompt: Callable[[JobCall], Any] | None = None,
        gate: Callable[[JobCall], Any] | None = None,
        parse: Callable[[Any], Json] | None = None,
        callback: Callable[[Json, JobCall], Any] | None = None,
    ) -> Job:
        """Declare a job, with its own routes, flag, cap and callback. Only `radar` has default models."""
        self._require_free_name(name)
        _require_agent(name, agent)
        if asking := [tool.name for tool in agent.tools if tool.needs_approval]:
            raise SetupError(
                f"Job {name!r} has tools that need approval ({', '.join(asking)}), but nobody watches a job. "
                "Give it an agent without them."
            )
        given = {"input": input, "output": output, "prompt": prompt, "gate": gate, "parse": parse, "callback": callback}
        options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        for role in ("input", "output"):
            model = options.get(role, BaseModel if name == RADAR else None)
            if not (isinstance(model, type) and issubclass(model, BaseModel)):
                raise SetupError(
                    f"Job {name!r} needs a Pydantic model class as its {role}: app.job(..., {role}=Model)."
                )
        self.jobs[name] = replace(radar_job(agent), **options) if name == RADAR else Job(name, agent, **options)
        return self.jobs[name]

    def _require_free_name(self, name: str) -> None:
        if not JOB_NAME.fullmatch(name):
            raise SetupError(f"{name!r} cannot name a job. Use up to 40 of a-z, 0-9, - and _, starting with a letter.")
        if name in RESERVED_NAMES:
            raise SetupError(f"The job name {name!r} is reserved. Choose another.")
        if name.replace("-", "_") in {taken.replace("-", "_") for taken in self.jobs}:
            raise SetupError(f"There are two jobs named {name!r}. Rename one.")


def _require_agent(name: str, agent: object) -> None:
    if not isinstance(agent, Agent):
        raise SetupError(f"{name!r} needs an Agent(...), and got {type(agent).__name__}.")


def _require_unset(name: str, hook: object) -> None:
    if hook is not None:
        raise SetupError(f"The app already has a {name}. Have one function call the other.")
