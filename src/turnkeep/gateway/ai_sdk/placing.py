"""Finds where a posted message belongs in the stored conversation.

`useChat` sends its whole history and no idempotency key. So a run's id is made of three digests: the user message's
id, which lets later requests name it; its content; and the answer that it replaces, if any.
"""

import hashlib
from collections.abc import Sequence

from turnkeep.contracts import jsonio
from turnkeep.contracts.jsonio import Json
from turnkeep.gateway.ai_sdk.request import UiMessage, UiRequest
from turnkeep.store.messages import ROOT, StoredMessage


def place(request: UiRequest, branch: Sequence[StoredMessage], running: str | None) -> Json:
    """The body of the chat request that this one stands for. A repeat gets the id of the run that it repeats."""
    *earlier, last = request.messages
    index, question = _Index(request.id, branch), last.for_model()
    stem = f"{index.tag(last)}-{_digest(question, request.context)}"
    regenerate = request.trigger == "regenerate-message"

    parent: str | None
    messages, replaced = [question], None
    if known := index.find(last):
        parent, replaced = known.parent_id, known.run_id
    else:
        parent, unknown = index.latest_known(earlier)
        # Messages from before the server kept this chat, or from another branch. Only their words can be trusted.
        imported = [each.for_model(skip_bad_files=True) for each in unknown if each.role != "system"]
        imported = [message for message in imported if message["content"]]
        if parent is None:
            while imported and imported[0]["role"] != "user":
                del imported[0]  # a greeting that the page made up
            parent = ROOT if imported or request.message_id or not branch else branch[-1].id
        messages = [*imported, question]

    same_question = replaced is not None and replaced.startswith(stem)
    if regenerate and request.message_id not in (None, last.id):
        run_id = f"{stem}-{_digest(request.message_id)}"
    elif replaced and same_question and (not regenerate or replaced == running):
        run_id = replaced
    else:
        run_id = f"{stem}-{_digest(replaced)}"

    # A turn that waits for approval adds its answer when this one ends it, so the end is left for the claim to find.
    at_end = parent == (branch[-1].id if branch else ROOT)
    return {
        "messages": messages,
        "run_id": run_id,
        "conversation_id": request.id,
        "parent_message_id": None if at_end else parent,
        "context": request.context,
    }


class _Index:
    def __init__(self, chat_id: str, branch: Sequence[StoredMessage]) -> None:
        self._chat_id = chat_id
        self._by_id = {stored.id: stored for stored in branch}
        # Of a run's several messages, the last stands.
        self._by_run = {stored.run_id: stored for stored in branch}
        self._by_tag = {stored.run_id.partition("-")[0]: stored for stored in branch if stored.was_sent}

    def tag(self, message: UiMessage) -> str:
        return _digest(self._chat_id, message.id)

    def find(self, message: UiMessage) -> StoredMessage | None:
        by_own_id = self._by_tag.get(self.tag(message)) if message.role == "user" else self._by_run.get(message.id)
        return by_own_id or self._by_id.get(message.id)

    def latest_known(self, messages: list[UiMessage]) -> tuple[str | None, list[UiMessage]]:
        """The stored id of the last of these that the server has, and those after it."""
        for at in reversed(range(len(messages))):
            if known := self.find(messages[at]):
                return known.id, messages[at + 1 :]
        return None, messages


def _digest(*values: object) -> str:
    return hashlib.sha256(jsonio.dumps(values, canonical=True)).hexdigest()[:16]
