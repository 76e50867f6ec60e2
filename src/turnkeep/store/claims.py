"""Claiming a natural id, and giving a claim up."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from turnkeep.contracts import jsonio
from turnkeep.contracts.dispatch import Decision
from turnkeep.contracts.errors import Refusal, StoreUnavailable
from turnkeep.contracts.jsonio import Json, Message
from turnkeep.contracts.runs import FORMAT_VERSION, Phase, RunRecord, RunRef, Ticket
from turnkeep.store import scripts
from turnkeep.store.database import BULK_BYTES, DAY, Database
from turnkeep.store.messages import encode_message, request_prefix
from turnkeep.store.records import expect_record, parse_record

START_MS = 6000
"""Longer than a gateway spends on a start, with its retry."""

STAGED_BYTES = 4 * BULK_BYTES
STAGE_SECONDS = 30

ABANDON_MS = DAY * 1000
"""How long a job that failed an inline attempt waits for its sender to deliver it again."""


def new_token() -> str:
    return secrets.token_hex(12)


@dataclass(frozen=True, slots=True)
class Quota:
    concurrency: int
    per_minute: int


@dataclass(frozen=True, slots=True)
class ConversationTurn:
    id: str
    messages: Sequence[Message]
    title: str
    parent_id: str | None = None


@dataclass(frozen=True, slots=True)
class Claim:
    ref: RunRef
    user_id: str | None
    input: Json
    fingerprint: str = ""
    quota: Quota | None = None
    conversation: ConversationTurn | None = None
    token: str = field(default_factory=new_token)

    @property
    def ticket(self) -> Ticket:
        return Ticket(self.ref, self.token)

    @property
    def conversation_id(self) -> str | None:
        return self.conversation.id if self.conversation else None


@dataclass(frozen=True, slots=True)
class Claimed:
    record: RunRecord
    is_new: bool


@dataclass(frozen=True, slots=True)
class AwaitsApproval:
    """The conversation's live run only waits for approval. Once that is ended, the claim can be made again."""

    run_id: str


class Claims:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(
        self, claim: Claim, decision: Decision, *, refusal: Refusal | None = None, traceparent: str = ""
    ) -> Claimed | AwaitsApproval:
        """Claim the id, or find the run that has it. With `refusal`, a new claim raises that instead."""
        turn, quota = claim.conversation, claim.quota
        values = [] if refusal else _values(claim)
        fields = {
            "v": FORMAT_VERSION,
            "token": claim.token,
            "stem": claim.token,
            "fingerprint": claim.fingerprint,
            "user": claim.user_id or "",
            "path": decision.path,
            "source": decision.source,
            "trace": traceparent,
            "bytes": sum(map(len, values)),
        }
        staged, staged_bytes = None, len(values[0]) if values else 0
        if staged_bytes > STAGED_BYTES:
            staged = await self._stage(claim, values[0])
            values[0] = b""
        outcome, *detail = await self._database.run_script(
            scripts.CLAIM,
            claim.ref,
            *values,
            conversation=claim.conversation_id,
            fields=fields | {"conversation": turn.id} if turn else fields,
            only_if_held=refusal and True,
            concurrency=quota and quota.concurrency,
            per_minute=quota and quota.per_minute,
            parent=turn and turn.parent_id,
            chat_runs=turn and self._database.keys.chat_runs(claim.ref.owner),
            title=turn and turn.title,
            message_count=turn and len(turn.messages),
            message_prefix=turn and request_prefix(claim.token),
            run_ttl=self._database.lifetimes.run,
            due_ms=START_MS,
            staged=staged,
            staged_bytes=staged and staged_bytes,
        )
        if staged and outcome != b"claimed":
            await self._database.pipe.call("UNLINK", staged)
        if outcome == b"unstaged":
            raise StoreUnavailable("the input was lost before its claim")
        if outcome in (b"claimed", b"duplicate"):
            return Claimed(expect_record(claim.ref, detail[0]), is_new=outcome == b"claimed")
        if outcome == b"waiting":
            return AwaitsApproval(detail[0].decode())
        raise refusal or _refusal(outcome, *detail)

    async def _stage(self, claim: Claim, stored_input: bytes) -> str:
        """Redis serves nobody else while it takes in and syncs one value, so a large input goes in pieces."""
        key = f"{self._database.keys.run(claim.ref).input}:{claim.token}"
        for start in range(0, len(stored_input), BULK_BYTES):
            piece = stored_input[start : start + BULK_BYTES]
            await self._database.bulk.run(scripts.STAGE, [key], start, piece, STAGE_SECONDS)
        return key

    async def void(
        self,
        ticket: Ticket,
        *,
        conversation_id: str | None = None,
        phase: Phase = "claimed",
        failed_attempt: bool = False,
        if_overdue: bool = False,
    ) -> RunRecord | None:
        """Give up a claim that is still in `phase`. Returns the run instead if it has moved on under this token."""
        outcome, flat = await self._database.run_script(
            scripts.VOID,
            ticket.ref,
            conversation=conversation_id,
            token=ticket.token,
            phase=phase,
            if_overdue=if_overdue,
            failed_attempt=failed_attempt,
            message_prefix=request_prefix(ticket.token),
            abandon_ms=ABANDON_MS,
        )
        return parse_record(ticket.ref, flat) if outcome == b"running" else None


def _values(claim: Claim) -> list[bytes]:
    attachments: dict[bytes, bytes] = {}
    new = claim.conversation.messages if claim.conversation else ()
    messages = [encode_message(message, claim.ref.run_id, attachments=attachments) for message in new]
    return [jsonio.dumps(claim.input), *messages, *chain.from_iterable(attachments.items())]


def _refusal(outcome: bytes, detail: bytes | int = 0) -> Refusal:
    match outcome, detail:
        case b"busy", bytes(run_id):
            message = "This conversation already has a turn running. Follow or cancel it first."
            live_run = {"live_run_id": run_id.decode()}
            return Refusal("conversation_busy", message, retryable=True, details=live_run)
        case b"rate_limited", int(wait_ms):
            return Refusal("rate_limited", "Too many turns in the last minute.", retry_after=wait_ms / 1000)
        case b"too_many_turns", _:
            return Refusal("too_many_turns", "Too many of your turns are running at once.", retry_after=1)
        case b"unknown_parent", _:
            return Refusal("not_found", "parent_message_id is not a message of this conversation.")
    return Refusal("invalid_request", "messages may be empty only when parent_message_id is a user's message.")
