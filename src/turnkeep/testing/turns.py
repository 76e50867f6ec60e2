"""Runs one turn of an agent through the real loop and the real SDK, with its journal in memory."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any, TypedDict, Unpack

from pydantic import BaseModel

from turnkeep.agent import Agent, Turn, open_agents, run_slice, with_turn_note
from turnkeep.agent.history import blocks_of
from turnkeep.contracts import frames
from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.frames import EventName, Frame
from turnkeep.contracts.journal import Entry, Verdict
from turnkeep.contracts.jsonio import Json, Message, dumps, loads
from turnkeep.contracts.outcomes import Failure, Finished, Waiting
from turnkeep.contracts.usage import Usage
from turnkeep.providers import open_models
from turnkeep.testing.model import Script, ScriptedModel
from turnkeep.testing.seen import SeenRequest


class MemoryRecorder:
    """Keeps frames and journal entries in their stored form, so that what a store could not keep is not kept here."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.encoded: list[bytes] = []

    @property
    def frame_count(self) -> int:
        return len(self.encoded)

    @property
    def frames(self) -> list[Frame]:
        return list(frames.decode(b"".join(self.encoded)))

    def emit(self, event: EventName, data: Mapping[str, Any]) -> int:
        self.encoded.append(frames.encode(len(self.encoded), event, data))
        return len(self.encoded) - 1

    def note(self, entry: Entry) -> None:
        self.entries.append(loads(dumps(entry)))

    async def commit(self) -> None:
        await asyncio.sleep(0)


@dataclass(frozen=True)
class TurnResult:
    status: str
    text: str
    stop_reason: str | None
    failure: Failure | None
    output: Json | None
    usage: Usage
    messages: list[Message]
    """What the turn added to the conversation."""
    frames: list[Frame]
    requests: list[SeenRequest]
    """What the model was sent."""

    @property
    def tool_calls(self) -> list[tuple[str, Json]]:
        return [(block["name"], block["input"]) for block in self._blocks("tool_use")]

    @property
    def tool_results(self) -> list[Any]:
        """What the model was told about each call."""
        return [block["content"] for block in self._blocks("tool_result")]

    def events(self, name: str) -> list[Json]:
        """The data of the frames of one kind, such as `ui` or `approval`."""
        return [frame.data for frame in frames.apply_rewinds(self.frames) if frame.event == name]

    def _blocks(self, kind: str) -> list[Json]:
        return [block for message in self.messages for block in blocks_of(message) if block["type"] == kind]


class TurnOptions(TypedDict, total=False):
    user_id: str
    context: Json
    resources: Any
    output: type[BaseModel]
    approve: bool
    """The answer to every request for approval."""


async def run_turn_async(
    agent: Agent, prompt: str | list[Message], script: Script | None = None, **options: Unpack[TurnOptions]
) -> TurnResult:
    if unknown := options.keys() - TurnOptions.__optional_keys__:
        raise TypeError(f"Unknown options {sorted(unknown)}. There are: {sorted(TurnOptions.__optional_keys__)}.")
    context = options.get("context", {})
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    turn = Turn(
        agent,
        with_turn_note(agent, messages, context),
        options.get("user_id", "test-user"),
        "test-run",
        context,
        options.get("resources"),
        output=options.get("output"),
    )
    recorder = MemoryRecorder()
    recorder.emit("start", {"version": frames.VERSION, "run_id": turn.run_id})
    async with AsyncExitStack() as stack:
        model = stack.enter_context(ScriptedModel(script))
        models = await stack.enter_async_context(open_models(**model.connection))
        await stack.enter_async_context(open_agents([agent]))
        while True:
            end = await run_slice(turn, models=models, recorder=recorder, should_yield=bool, report=lambda _: None)
            if isinstance(end, Finished):
                break
            if isinstance(end, Waiting):
                if "approve" not in options:
                    raise SetupError("A tool asked for approval. Pass approve=True or approve=False.")
                verdict: Verdict = "approved" if options["approve"] else "denied"
                turn = replace(turn, verdicts={**turn.verdicts, **dict.fromkeys(end.tool_call_ids, verdict)})
    if end.failure and model.requests and model.requests[-1].rejection:
        raise SetupError(f"The stand-in model rejected a request. {model.requests[-1].rejection}")
    made = end.transcript
    return TurnResult(
        end.status,
        made.text,
        end.stop_reason,
        end.failure,
        end.output,
        made.usage,
        made.messages,
        recorder.frames,
        model.requests,
    )


def run_turn(
    agent: Agent, prompt: str | list[Message], script: Script | None = None, **options: Unpack[TurnOptions]
) -> TurnResult:
    """Run a turn to its end against a scripted model. In an async test, await `run_turn_async` instead."""
    return asyncio.run(run_turn_async(agent, prompt, script, **options))
