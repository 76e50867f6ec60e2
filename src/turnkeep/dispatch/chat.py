"""What a user can do with chat runs and conversations, whichever protocol they speak."""

import asyncio
import hashlib
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import structlog

from turnkeep.agent import with_turn_note
from turnkeep.app import App, TurnPlan, TurnRequest
from turnkeep.contracts import endings, jsonio
from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.errors import Refusal, SetupError, StoreUnavailable
from turnkeep.contracts.jsonio import Json, Message
from turnkeep.contracts.runs import RunRecord, RunRef
from turnkeep.contracts.tasks import Tasks
from turnkeep.contracts.telemetry import Fault, Telemetry
from turnkeep.contracts.threads import call_app
from turnkeep.dispatch.admission import Admission, Admitted
from turnkeep.dispatch.chat_lane import ChatLane
from turnkeep.dispatch.chat_request import ChatRequest
from turnkeep.runs.chat import chat_input
from turnkeep.runs.ending import Ender
from turnkeep.runs.reader import no_such_run
from turnkeep.store.claims import Claim, ConversationTurn, Quota
from turnkeep.store.opened import Store

log = structlog.get_logger()

BEFORE_TURN_SECONDS = 30
TITLE_LENGTH = 80
LARGE_BYTES = 2**20


def chat_ref(user_id: str | None, run_id: str) -> RunRef:
    """The user is part of every run's key, which is why nobody can reach another's."""
    return RunRef(CHAT, user_id or "", run_id)


@dataclass(frozen=True, slots=True)
class Chat:
    app: App
    resources: Any
    store: Store
    admission: Admission
    lane: ChatLane
    ender: Ender
    quota: Quota
    telemetry: Telemetry
    background: Tasks

    async def submit(
        self, user_id: str | None, claims: Json, request: ChatRequest, *, traceparent: str | None = None
    ) -> Admitted:
        """Start a turn, or find the one that this request has already started."""
        if request.conversation_id and not user_id:
            raise Refusal("invalid_request", "A conversation belongs to a user: send X-User-Id.")
        ref = chat_ref(user_id, request.run_id or uuid.uuid4().hex)
        content = [request.messages, request.conversation_id, request.parent_message_id, request.context or {}]
        canonical = jsonio.dumps(content, canonical=True)
        fingerprint = await _fingerprint(canonical)

        if existing := await self._repeated(ref, request):
            admitted = Admitted(existing, is_new=False)
        else:
            claim = await self._claim(ref, claims, request, fingerprint)
            admitted = await self.admission.admit(self.lane, claim, size=len(canonical), traceparent=traceparent)
        if admitted.record.fingerprint not in (fingerprint, ""):
            raise Refusal("duplicate_run", "This run_id was already used for a different request.")
        return admitted

    async def _repeated(self, ref: RunRef, request: ChatRequest) -> RunRecord | None:
        """The app's hook may charge for a turn, or refuse one, and must do neither to a request that only attaches."""
        if self.app.before_turn_hook and request.run_id:
            with suppress(StoreUnavailable):
                record = await self.store.runs.get(ref)
                return record if record and record.phase != "void" else None
        return None

    async def _claim(self, ref: RunRef, claims: Json, request: ChatRequest, fingerprint: str) -> Claim:
        try:
            name, context = await self._plan(ref, claims, request)
            messages = request.messages and with_turn_note(self.app.agents[name], request.messages, context)
        except Refusal:
            raise
        except Exception as error:
            log.exception("before_turn_failed", run_id=ref.run_id)
            self.telemetry.emit(Fault(ref.scope(), "hook_failed", type(error).__name__))
            raise Refusal("app_error", "The app could not prepare this turn.", retryable=True) from None
        conversation = None
        if request.conversation_id:
            title = _title(request.messages)
            conversation = ConversationTurn(request.conversation_id, messages, title, request.parent_message_id)
        stored_input = chat_input(name, context, [] if conversation else messages)
        quota = self.quota if ref.owner else None
        return Claim(ref, ref.owner or None, stored_input, fingerprint, quota, conversation)

    async def _plan(self, ref: RunRef, claims: Json, request: ChatRequest) -> tuple[str, Json]:
        """The agent's name, and the context to freeze."""
        context, plan = request.context or {}, TurnPlan()
        if hook := self.app.before_turn_hook:
            asked = TurnRequest(
                ref.owner or None,
                ref.run_id,
                request.conversation_id,
                claims,
                context,
                request.messages,
                self.resources,
            )
            plan = await asyncio.wait_for(call_app(hook, asked), BEFORE_TURN_SECONDS) or plan
            if not isinstance(plan, TurnPlan):
                raise SetupError("before_turn must return a TurnPlan or nothing.")
            # As a worker will read it, so that tools see the same values wherever the turn runs.
            context = jsonio.loads(jsonio.dumps(context if plan.context is None else plan.context))
        for name, agent in self.app.agents.items():
            if plan.agent is agent or name == (plan.agent or CHAT):
                return name, context
        if plan.agent is None:
            raise Refusal("not_found", "This app has no chat agent.")
        raise SetupError("before_turn chose an agent that is not in App(agents=...), so no worker could find it.")

    async def find(self, ref: RunRef) -> RunRecord:
        return _visible(await self.store.runs.get(ref))

    async def cancel(self, ref: RunRef) -> RunRecord:
        """Needs only Redis. A run that has ended stays as it is."""
        return _visible(await self.ender.end(ref, endings.CANCELLED))

    async def answer(self, ref: RunRef, call_id: str, *, approved: bool) -> RunRecord:
        outcome, stored = await self.store.runs.decide(ref, "approved" if approved else "denied", call_id)
        record = _visible(stored)
        if outcome == "unknown":
            raise Refusal("not_found", "This run has asked for no such approval.")
        if outcome == "answered":
            details = {"verdict": record.approvals[call_id]}
            raise Refusal(
                "already_answered", "This approval has already been answered, or has expired.", details=details
            )
        if outcome == "over":
            raise Refusal("run_ended", "This run has ended, so its approval can no longer be answered.")
        if record.phase == "ready":
            self.background.spawn(self.lane.resume(record))
        return record

    async def erase(self, user_id: str, conversation_id: str) -> None:
        while live_run_id := await self.store.conversations.erase(user_id, conversation_id):
            await self.ender.end(chat_ref(user_id, live_run_id), endings.CANCELLED)


async def _fingerprint(canonical: bytes) -> str:
    """Hashing releases the GIL, so other streams get a turn between parsing a large request and storing it."""
    is_large = len(canonical) > LARGE_BYTES
    return (await asyncio.to_thread(hashlib.sha256, canonical) if is_large else hashlib.sha256(canonical)).hexdigest()


def _visible(record: RunRecord | None) -> RunRecord:
    if record is None or record.phase == "void" or record.erased:
        raise no_such_run()
    return record


def _title(messages: list[Message]) -> str:
    content = next((message["content"] for message in messages if message["role"] == "user"), "")
    if not isinstance(content, str):
        content = next((block["text"] for block in content if block["type"] == "text"), "")
    return " ".join(content[: TITLE_LENGTH * 4].split())[:TITLE_LENGTH]
