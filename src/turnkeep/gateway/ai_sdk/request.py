"""What `useChat` posts. Only text, files and answers to approvals are read from it, so it can forge no tool call."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel, ConfigDict, Field

from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json, Message
from turnkeep.dispatch.chat_request import MAX_MESSAGES, Id

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"
OTHER_TEXT_TYPES = ("application/json", "application/xml", "application/yaml")


class UiMessage(BaseModel):
    model_config = ConfigDict(strict=True)

    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[dict[str, Any]]

    def for_model(self, *, skip_bad_files: bool = False) -> Message:
        blocks: list[Json] = []
        for part in self.parts:
            if part.get("type") == "text" and isinstance(part.get("text"), str) and part["text"].strip():
                blocks.append({"type": "text", "text": part["text"]})
            elif part.get("type") == "file" and self.role == "user":
                with suppress(*[Refusal] if skip_bad_files else []):
                    blocks.append(_file_block(part))
        return {"role": self.role, "content": blocks}

    def approval_answers(self) -> Iterator[tuple[str, bool]]:
        for part in self.parts:
            match part:
                case {"state": "approval-responded", "approval": {"id": str(call_id), "approved": bool(approved)}}:
                    yield call_id, approved


class UiRequest(BaseModel):
    model_config = ConfigDict(strict=True, use_attribute_docstrings=True)

    id: Id
    """The chat's id, which is the conversation's."""
    messages: Annotated[list[UiMessage], Field(min_length=1, max_length=MAX_MESSAGES)]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = Field(None, alias="messageId")
    context: dict[str, Any] | None = None
    """For the app's `before_turn` and tools."""


def _file_block(part: Json) -> Json:
    url, name = str(part.get("url", "")), str(part.get("filename") or "")[:200]
    media_type = str(part.get("mediaType", "")).partition(";")[0].strip().lower()
    is_text = media_type.startswith("text/") or media_type in OTHER_TEXT_TYPES
    if not (is_text or media_type == PDF or media_type in IMAGE_TYPES):
        raise _bad_file(name, "it must be a PNG, JPEG, GIF or WebP image, a PDF, or text")
    if url.startswith(("https://", "http://")) and not is_text:
        source = {"type": "url", "url": url}
    elif is_text:
        try:
            source = {"type": "text", "media_type": "text/plain", "data": _file_bytes(url, name).decode("utf-8-sig")}
        except UnicodeDecodeError:
            raise _bad_file(name, "text must be in UTF-8") from None
    else:
        source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(_file_bytes(url, name)).decode()}
    if media_type in IMAGE_TYPES:
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, "citations": {"enabled": True}} | ({"title": name} if name else {})


def _file_bytes(url: str, name: str) -> bytes:
    head, _, data = url.partition(",")
    if not head.startswith("data:"):
        raise _bad_file(name, "send it as a data: URL")
    try:
        content = base64.b64decode(data, validate=True) if head.endswith(";base64") else unquote_to_bytes(data)
    except ValueError:
        raise _bad_file(name, "its data is not valid base64") from None
    if not content:
        raise _bad_file(name, "it is empty")
    return content


def _bad_file(name: str, why: str) -> Refusal:
    return Refusal("invalid_request", f"{f'The file {name!r}' if name else 'A file'} cannot be used: {why}.")
