"""Keeps messages in a form that the API accepts. Nothing here changes a message in place."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from turnkeep.agent.definition import Agent
from turnkeep.contracts.jsonio import Json, Message

CACHE_BREAKPOINT = {"type": "ephemeral"}
NOT_RUN = "This tool call was not run."

_THINKING = ("thinking", "redacted_thinking")
_NOTE = "turnkeep_note"
"""Marks a turn note, and says whether the message was a string before it. The API never gets this key."""


def blocks_of(message: Message) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def result_block(call_id: str, content: str | list[Json], *, is_error: bool) -> Json:
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return {**block, "is_error": True} if is_error else block


def with_turn_note(agent: Agent, messages: list[Message], context: Json) -> list[Message]:
    """Add the agent's note to the last message. In the system prompt it would void the cache and the signatures."""
    note = agent.turn_note(context) if agent.turn_note else None
    if not note or not note.strip():
        return messages
    last = messages[-1]
    block = {"type": "text", "text": note, _NOTE: "string" if isinstance(last["content"], str) else "blocks"}
    return [*messages[:-1], {**last, "content": [*blocks_of(last), block]}]


def without_turn_note(message: Message) -> Message:
    """The message as its user sent it."""
    content = message["content"]
    if isinstance(content, str) or len(content) < 2 or _NOTE not in content[-1]:
        return message
    was_string = content[-1][_NOTE] == "string" and len(content) == 2 and "text" in content[0]
    return {**message, "content": content[0]["text"] if was_string else content[:-1]}


def sendable(blocks: list[Json]) -> list[Json]:
    """Leave out blank text and unsigned thinking. White space between other text is the model's own, and stays."""
    has_words = any(block.get("type") == "text" and str(block.get("text", "")).strip() for block in blocks)
    return [
        block
        for block in blocks
        if (block.get("type") != "text" or (has_words and block.get("text")))
        and (block.get("type") != "thinking" or block.get("signature"))
    ]


def has_thinking(messages: list[Message]) -> bool:
    return any(block.get("type") in _THINKING for message in messages for block in blocks_of(message))


def without_thinking(blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if block.get("type") not in _THINKING]


def first_signed(bindings: Sequence[tuple[int, str | None]], binding: str, count: int) -> int:
    """The index from which thinking signatures still hold.

    A signature covers the prompt and all earlier messages as they were sent, so only the trailing run of messages made
    under this prompt counts. `<binding>/<run>` marks a turn that dropped all thinking before it: a run begins there.
    """
    if not bindings:
        return 0
    first, restart = count, None
    for index, made_under in sorted(bindings, key=itemgetter(0), reverse=True):
        if made_under is None or made_under.partition("/")[0] != binding or restart not in (None, made_under):
            break
        first = index
        if "/" in made_under:
            restart = made_under
    return first


def prepare(messages: list[Message], *, thinking_from: int, cache: bool) -> list[Message]:
    """A turn's incoming messages as the model gets them."""
    prepared = []
    for index, message in enumerate(messages):
        content = message["content"]
        if isinstance(content, str):
            if content and not content.isspace():
                prepared.append(message)
            continue
        blocks = sendable(content if index >= thinking_from else without_thinking(content))
        noted = len(blocks) > 1 and _NOTE in blocks[-1]
        # The API allows four breakpoints, so those of a long conversation cannot be kept beside ours.
        private = {_NOTE, "cache_control"} if cache else {_NOTE}
        blocks = [
            block if private.isdisjoint(block) else {key: block[key] for key in block if key not in private}
            for block in blocks
        ]
        if cache and noted and index == len(messages) - 1:
            # A client that keeps its own history sends this message back without the note.
            blocks[-2] = {**blocks[-2], "cache_control": CACHE_BREAKPOINT}
        if blocks:
            prepared.append({**message, "content": blocks})
    return _answer_open_calls(prepared)


def _answer_open_calls(messages: list[Message]) -> list[Message]:
    answered: list[Message] = []
    open_calls: list[str] = []
    # The API reads neighbouring messages of one role as one message.
    for role, group in groupby(messages, key=itemgetter("role")):
        run = list(group)
        blocks = [block for message in run if not isinstance(message["content"], str) for block in message["content"]]
        if role == "assistant":
            open_calls = [str(block["id"]) for block in blocks if block.get("type") == "tool_use" and "id" in block]
        elif open_calls:
            results = {str(block.get("tool_use_id")) for block in blocks}
            missing = [result_block(each, NOT_RUN, is_error=True) for each in open_calls if each not in results]
            if missing:
                run[0] = {**run[0], "content": [*missing, *blocks_of(run[0])]}
            open_calls = []
        answered += run
    return answered
