"""What the real API rejects. Written apart from the loop's own history code, so that it can catch that code out."""

import hashlib
import re
from collections.abc import Iterator
from itertools import groupby

from turnkeep.contracts.jsonio import Json, dumps
from turnkeep.testing.seen import SeenRequest, as_blocks

OWN_SIGNATURE = "stand-in:"

_REMOVED = ("temperature", "top_p", "top_k")
_NOT_ON_BEDROCK = ("model", "stream", "speed", "fallbacks", "mcp_servers", "inference_geo", "container")
_HOSTED_TOOLS = ("web_search", "web_fetch", "code_execution")
_OLD_MODEL = re.compile(r"claude-[a-z]+-4-[0-6]\b")
_FIELDS = {
    "text": {"type", "text", "citations", "cache_control"},
    "tool_result": {"type", "tool_use_id", "content", "is_error", "cache_control"},
}


class Prefix:
    """A running digest of the prompt, tools and messages. Cache breakpoints may move without changing it."""

    def __init__(self, request: SeenRequest) -> None:
        self._digest = hashlib.sha256(dumps([request.system, request.body.get("tools", [])], canonical=True))

    def add(self, message: Json) -> None:
        for block in as_blocks(message["content"]):
            content = {name: value for name, value in block.items() if name != "cache_control"}
            self._digest.update(dumps([message["role"], content], canonical=True))

    def sign(self, thinking: str) -> str:
        return OWN_SIGNATURE + hashlib.sha256(self._digest.digest() + dumps(thinking)).hexdigest()


def sign(request: SeenRequest, thinking: str) -> str:
    prefix = Prefix(request)
    for message in request.messages:
        prefix.add(message)
    return prefix.sign(thinking)


class Rules:
    def __init__(self) -> None:
        self.recorded_signatures: set[str] = set()
        """Signatures that came from recordings, and so cover some other conversation."""
        self.has_paused = False
        """Whether a reply has stopped in a way that is continued by sending it back."""

    def rejection(self, request: SeenRequest) -> str | None:
        checks = (_parameters, _bedrock, self._messages, _tool_pairs, self._signatures)
        try:
            return next((problem for check in checks for problem in check(request)), None)
        except (LookupError, TypeError, AttributeError) as error:
            return f"The request is malformed: {error!r}"

    def _messages(self, request: SeenRequest) -> Iterator[str]:
        messages = request.messages
        if not messages:
            yield "messages: at least one message is required"
        if messages[-1]["role"] == "assistant" and not self.has_paused:
            yield "This model does not support prefill. The conversation must end with a user message."
        for index, message in enumerate(messages):
            blocks = as_blocks(message["content"])
            texts = [block["text"] for block in blocks if block["type"] == "text"]
            if message.keys() != {"role", "content"} or message["role"] not in ("user", "assistant", "system"):
                yield f"messages.{index}: a message has a known role, content and nothing else"
            if not blocks:
                yield f"messages.{index}: content must not be empty"
            if "" in texts or (texts and not "".join(texts).strip()):
                yield f"messages.{index}: text content blocks must be non-empty"
            for block in blocks:
                if extra := block.keys() - _FIELDS.get(block["type"], block.keys()):
                    yield f"messages.{index}.content.{min(extra)}: extra inputs are not permitted"
                if block["type"] == "tool_use" and not isinstance(block["input"], dict):
                    yield f"messages.{index}.content.input: must be an object"
                if block["type"] == "tool_result" and block.get("is_error") and not block.get("content"):
                    yield f"messages.{index}: an error result must have content"

    def _signatures(self, request: SeenRequest) -> Iterator[str]:
        prefix = Prefix(request)
        for index, message in enumerate(request.messages):
            for block in as_blocks(message["content"]):
                if block["type"] != "thinking" or block["signature"] in self.recorded_signatures:
                    continue
                if block["signature"] != prefix.sign(block["thinking"]):
                    yield f"messages.{index}: invalid `signature` in `thinking` block"
            prefix.add(message)


def _parameters(request: SeenRequest) -> Iterator[str]:
    body = request.body
    if not request.model or not isinstance(body.get("max_tokens"), int):
        yield "model and max_tokens are required"
    yield from (f"{name}: extra inputs are not permitted" for name in _REMOVED if name in body)
    if "system" in body and not request.system.strip() and not isinstance(body["system"], str):
        yield "system: text content blocks must be non-empty"
    tools = body.get("tools", [])
    names = [tool["name"] for tool in tools if "name" in tool]
    if len(names) != len(set(names)):
        yield "tools: names must be unique"
    if any("type" not in tool and tool["input_schema"].get("type") != "object" for tool in tools):
        yield "tools: input_schema must describe an object"
    blocks = [block for message in request.messages for block in as_blocks(message["content"])]
    if sum("cache_control" in each for each in [body, *tools, *as_blocks(body.get("system")), *blocks]) > 4:
        yield "A request may have at most 4 cache breakpoints."
    betas = request.headers.get("anthropic-beta", "") + ",".join(body.get("anthropic_beta", ()))
    edits = body.get("context_management", {}).get("edits", ())
    if any(edit["type"].startswith("compact") for edit in edits) and "compact-" not in betas:
        yield "context_management: compaction needs its beta"


def _bedrock(request: SeenRequest) -> Iterator[str]:
    if request.provider != "bedrock":
        return
    body = request.body
    yield from (f"{name}: extra inputs are not permitted" for name in _NOT_ON_BEDROCK if name in body)
    if "anthropic." not in request.model and not request.model.startswith("arn:"):
        yield "The model identifier is invalid."
    if any(tool.get("type", "").startswith(_HOSTED_TOOLS) for tool in body.get("tools", ())):
        yield "tools: this tool type is not available"
    if any(beta.startswith("fast-mode") for beta in body.get("anthropic_beta", ())):
        yield "anthropic_beta: invalid beta flag"
    if "anthropic_version" not in body:
        yield "anthropic_version: field required"
    if _OLD_MODEL.search(request.model) and (
        body["anthropic_version"] != "bedrock-2023-05-31" or "cache_control" in body
    ):
        yield "This model takes neither this API version nor a top-level cache_control."


def _tool_pairs(request: SeenRequest) -> Iterator[str]:
    calls: list[str] = []
    for role, run in groupby(request.messages, key=lambda message: message["role"]):
        blocks = [block for message in run for block in as_blocks(message["content"])]
        if role == "assistant":
            calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
            if len(calls) != len(set(calls)):
                yield "messages: `tool_use` ids must be unique"
            continue
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(results) != sorted(calls):
            yield f"messages: `tool_use` ids {calls} are answered by `tool_result` ids {results}"
        if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
            yield "messages: `tool_result` must come first in its message"
        calls = []
    if calls:
        yield f"messages: `tool_use` ids {calls} have no `tool_result`"
