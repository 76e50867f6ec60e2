"""Drives the loop as a runner would, against the stand-in model."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from tests.support.waiting import async_wait_until
from turnkeep.agent import Turn, run_slice, transcript_of
from turnkeep.contracts import frames
from turnkeep.contracts.outcomes import Yielded
from turnkeep.providers import open_models
from turnkeep.testing import MemoryRecorder, ScriptedModel


def user(text):
    return {"role": "user", "content": text}


class Run:
    def __init__(self, models, agent, messages, **fields):
        messages = [user(messages)] if isinstance(messages, str) else messages
        self.turn = replace(Turn(agent, messages, "ada", "run-1", {}), **fields)
        self.models = models
        self.recorder = MemoryRecorder()
        self.notices = []
        self.slices = 0

    async def slice(self, *, yielding=False, head_start=None, **changes):
        self.turn = replace(self.turn, **changes)
        self.slices += 1
        return await run_slice(
            self.turn,
            models=self.models,
            recorder=self.recorder,
            should_yield=lambda: yielding,
            report=self.notices.append,
            head_start=head_start,
        )

    async def finish(self, *, yielding=False, **changes):
        while isinstance(outcome := await self.slice(yielding=yielding, **changes), Yielded):
            pass
        return outcome

    async def stop_when(self, condition):
        task = asyncio.create_task(self.slice())
        await async_wait_until(lambda: condition() or task.done(), interval=0.005)
        assert not task.done(), task.result()
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    @property
    def frames(self):
        return self.recorder.frames

    @property
    def names(self):
        return [frame.event for frame in self.frames]

    @property
    def text(self):
        return frames.answer_text(self.frames)

    @property
    def transcript(self):
        return transcript_of(self.recorder.entries, self.text)

    def events(self, name):
        return [frame.data for frame in self.frames if frame.event == name]


class Stage:
    def __init__(self, model, models):
        self.model = model
        self.models = models
        self.requests = model.requests

    def run(self, agent, messages="Hello", **fields):
        return Run(self.models, agent, messages, **fields)


@asynccontextmanager
async def staged(script, **options):
    with ScriptedModel(script) as model:
        async with open_models(**model.connection | options) as models:
            yield Stage(model, models)


def by_step(*replies):
    """A script that answers the same way however often a step is asked for."""
    return lambda request: replies[sum(message["role"] == "assistant" for message in request.messages)]
