"""Chat's part in a run: building its turn, and the app's `after_turn`."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import structlog

from turnkeep.agent import Turn, without_turn_note
from turnkeep.app import App, TurnRecord
from turnkeep.contracts import endings
from turnkeep.contracts.errors import StateLost
from turnkeep.contracts.jsonio import Json, Message
from turnkeep.contracts.outcomes import Finished
from turnkeep.contracts.runs import RunRecord
from turnkeep.contracts.telemetry import Fault, Telemetry
from turnkeep.contracts.threads import call_app
from turnkeep.runs.outbox import RETRY_FOR_MS, working_on
from turnkeep.runs.surface import CannotRun
from turnkeep.store.messages import StoredMessage
from turnkeep.store.opened import Store

log = structlog.get_logger()

HOOK_SECONDS = 60


def chat_input(agent: str, context: Json, messages: list[Message]) -> Json:
    """A run's stored input. A conversation keeps its own messages, so there they are empty."""
    return {"agent": agent, "context": context, "messages": messages}


async def _history(store: Store, record: RunRecord) -> list[StoredMessage]:
    if not (record.conversation_id and record.head):
        return []
    return await store.conversations.messages(record.ref.owner, record.conversation_id, record.head)


class ChatSurface:
    step_name = "turn"
    retries_failures = False

    def __init__(self, app: App, resources: Any, store: Store, max_attempts: int) -> None:
        self.max_attempts = max_attempts
        self._app = app
        self._resources = resources
        self._store = store

    async def turn(self, record: RunRecord, stored_input: Json) -> Turn:
        agent = self._app.agents.get(stored_input["agent"])
        if agent is None:
            raise CannotRun(endings.UNKNOWN_AGENT)
        history = await _history(self._store, record)
        return Turn(
            agent=agent,
            messages=[stored.message for stored in history] or stored_input["messages"],
            user_id=record.ref.owner,
            run_id=record.ref.run_id,
            context=stored_input["context"],
            resources=self._resources,
            verdicts=record.verdicts,
            max_retries=self.max_attempts - 1,
            bindings=[(at, each.binding) for at, each in enumerate(history) if each.message["role"] == "assistant"],
        )


class AfterTurn:
    def __init__(self, hook: Callable[[TurnRecord], Any], resources: Any, store: Store, telemetry: Telemetry) -> None:
        self._hook = hook
        self._resources = resources
        self._store = store
        self._telemetry = telemetry

    async def follow_up(self, record: RunRecord, result: Finished, *, swept: bool) -> None:
        async with working_on(self._store.runs, record.ref) as lease:
            if lease is None:
                return
            finished = await self._turn_record(record, result)
            try:
                await asyncio.wait_for(call_app(self._hook, finished), HOOK_SECONDS)
            except Exception as error:
                log.exception("after_turn_failed", run_id=record.ref.run_id, dispatch_path=record.path)
                self._telemetry.emit(Fault(record.scope, "hook_failed", type(error).__name__))
                age_ms = time.time() * 1000 - record.since
                if age_ms < RETRY_FOR_MS:
                    lease.retry_in = min(max(age_ms / 1000, 1), 900)

    async def _turn_record(self, record: RunRecord, result: Finished) -> TurnRecord:
        stored_input = await self._store.runs.input(record.ref) or {}
        try:
            asked = [stored.message for stored in await _history(self._store, record)] or stored_input.get("messages")
        except StateLost:
            asked = None
        return TurnRecord(
            user_id=record.user_id,
            run_id=record.ref.run_id,
            conversation_id=record.conversation_id,
            agent=stored_input.get("agent"),
            context=stored_input.get("context", {}),
            dispatch_path=record.path,
            dispatch_source=record.source,
            status=result.status,
            stop_reason=result.stop_reason,
            error=result.failure,
            model=result.transcript.model,
            usage=result.transcript.usage,
            duration_ms=record.duration_ms(record.since),
            prompt=without_turn_note(asked[-1]) if asked else None,
            text=result.transcript.text,
            messages=result.transcript.messages,
            resources=self._resources,
        )
