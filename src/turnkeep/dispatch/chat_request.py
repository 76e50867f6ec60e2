"""A request for a chat turn, and what makes it valid."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, StringConstraints, ValidationError, model_validator

from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json, Message

ID_PATTERN = r"^[A-Za-z0-9_-][A-Za-z0-9_.:-]{0,127}$"
Id = Annotated[str, StringConstraints(pattern=ID_PATTERN)]

MAX_MESSAGES = 100_000
SHOWN_PROBLEMS = 5
MOST_PROBLEMS = 1000
"""Pydantic describes all problems or none, and each takes time from every stream."""


def invalid(error: ValidationError) -> Refusal:
    """Names the fields at fault, without repeating their values."""
    if error.error_count() > MOST_PROBLEMS:
        return Refusal("invalid_request", f"{error.error_count():,} fields or items are unknown or not valid.")
    problems = []
    for each in error.errors(include_input=False, include_url=False)[:SHOWN_PROBLEMS]:
        where, why = ".".join(map(str, each["loc"]))[:100], each["msg"].removeprefix("Value error, ")
        if each.get("ctx", {}).get("pattern") == ID_PATTERN:
            why = "an id is 1 to 128 letters, digits, '-', '_', '.' or ':', and does not begin with '.' or ':'"
        problems.append(f"{where}: {why}" if where else why)
    return Refusal("invalid_request", "; ".join(problems))


class ChatRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", use_attribute_docstrings=True)

    messages: Annotated[list[SkipValidation[dict[str, Any]]], Field(max_length=MAX_MESSAGES)]
    """In Anthropic's format, the last from the user. With `conversation_id`, only the new ones."""
    run_id: Id | None = None
    """Makes the request safe to repeat."""
    conversation_id: Id | None = None
    """The server keeps the history under this id, which the client chooses."""
    parent_message_id: Id | None = None
    """Forks the conversation after this message. `root` forks it before the first."""
    context: dict[str, Any] | None = None
    """For the app's `before_turn` and tools."""

    @classmethod
    def parse(cls, body: object) -> Self:
        if not isinstance(body, dict):
            raise Refusal("invalid_request", "The body must be a JSON object with messages.")
        try:
            return cls.model_validate(body)
        except ValidationError as error:
            raise invalid(error) from None

    @model_validator(mode="after")
    def _check_messages(self) -> Self:
        if self.parent_message_id and not self.conversation_id:
            raise ValueError("parent_message_id needs a conversation_id")
        if not self.messages and not self.parent_message_id:
            raise ValueError("messages: must not be empty")
        self.messages = [_message(message, index) for index, message in enumerate(self.messages)]
        if self.messages and self.messages[-1]["role"] != "user":
            raise ValueError("messages: the last message must have the role 'user'")
        if self.messages and not _says_something(self.messages[-1]["content"]):
            raise ValueError("messages: the last message is empty")
        return self


def _message(message: object, position: int) -> Message:
    """Keeps only role and content, so that messages read from a conversation can be sent back as they are."""
    if not isinstance(message, dict):
        raise ValueError(f"messages.{position}: must be an object with role and content")
    role, content = message.get("role"), message.get("content")
    if role not in ("user", "assistant"):
        raise ValueError(f"messages.{position}.role: must be 'user' or 'assistant'")
    if isinstance(content, list):
        for index, block in enumerate(content):
            if problem := _block_problem(block):
                raise ValueError(f"messages.{position}.content.{index}: {problem}")
    elif not isinstance(content, str):
        raise ValueError(f"messages.{position}.content: must be a string or a list of content blocks")
    return {"role": role, "content": content}


_REQUIRED_TEXT = {"text": "text", "tool_use": "id", "tool_result": "tool_use_id"}


def _block_problem(block: object) -> str | None:
    if not isinstance(block, dict) or not isinstance(block.get("type"), str):
        return "must be an object with a type"
    required = _REQUIRED_TEXT.get(block["type"])
    if required and not isinstance(block.get(required), str):
        return f"a {block['type']} block needs a string as its {required}"
    return None


def _says_something(content: str | list[Json]) -> bool:
    if isinstance(content, str):
        return bool(content) and not content.isspace()
    return any(block["type"] != "text" or _says_something(block["text"]) for block in content)
