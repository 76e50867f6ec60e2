"""Fits a request to the model and provider that it is going to."""

import re
from functools import lru_cache

from turnkeep.agent.history import blocks_of
from turnkeep.agent.models import Model, Request
from turnkeep.agent.requests import COMPACTION_BETA, merge_params
from turnkeep.contracts.jsonio import Json, Message

FAST_BETA = "fast-mode-2026-02-01"
BEDROCK_VERSION = "2026-10-21"
OLD_BEDROCK_VERSION = "bedrock-2023-05-31"

_PARAMS_NOT_ON_BEDROCK = ("speed", "fallbacks", "mcp_servers", "inference_geo", "container", "service_tier")
_BETAS_NOT_ON_BEDROCK = ("fast-mode", "server-side-fallback", "mcp-client", "files-api", "code-execution", "web-")
_TOOLS_NOT_ON_BEDROCK = ("web_search", "web_fetch", "code_execution", "bash_code", "text_editor_code", "mcp_")


def for_anthropic(model: Model, request: Request) -> Request:
    body, betas = _fit_model(model, request)
    if body.get("speed") == "fast":
        betas.append(FAST_BETA)
    return Request({"model": model.name, "stream": True, **body}, list(dict.fromkeys(betas)))


def for_bedrock(model: Model, request: Request) -> Json:
    body, betas = _fit_model(model, request)
    for name in _PARAMS_NOT_ON_BEDROCK:
        body.pop(name, None)
    if tools := [each for each in body.pop("tools", ()) if not each.get("type", "").startswith(_TOOLS_NOT_ON_BEDROCK)]:
        body["tools"] = tools
    else:
        body.pop("tool_choice", None)
    messages = body["messages"] = [each for each in map(_without_hosted_tools, body["messages"]) if each["content"]]
    if betas := [beta for beta in dict.fromkeys(betas) if not beta.startswith(_BETAS_NOT_ON_BEDROCK)]:
        body["anthropic_beta"] = betas
    is_old = _generation(model.name)[1] < (4, 7)
    if is_old and (marker := body.pop("cache_control", None)) and messages and messages[-1]["role"] == "user":
        *blocks, last = blocks_of(messages[-1])
        messages[-1] = {**messages[-1], "content": [*blocks, {**last, "cache_control": marker}]}
    return {"anthropic_version": OLD_BEDROCK_VERSION if is_old else BEDROCK_VERSION, **body}


def bedrock_id(name: str) -> str:
    return f"global.anthropic.{name}" if name.startswith("claude-") else name


@lru_cache(maxsize=256)
def _generation(name: str) -> tuple[str, tuple[int, int]]:
    """A name that cannot be read, such as an inference profile's, counts as the newest model."""
    found = re.search(r"claude-([a-z]+)-(\d+)(?:-(\d{1,2})(?!\d))?", name)
    return (found[1], (int(found[2]), int(found[3] or 0))) if found else ("", (99, 0))


def _fit_model(model: Model, request: Request) -> tuple[Json, list[str]]:
    """Drop what the agent asks for and this model lacks. What the `Model` itself sets is sent as it is."""
    body, betas = dict(request.body), list(request.betas)
    family, version = _generation(model.name)
    output_config = dict(body.pop("output_config", ()))
    if family in ("sonnet", "haiku") or version < (5, 0):
        body.pop("speed", None)
    if version < (4, 7) and output_config.get("effort") == "xhigh":
        output_config["effort"] = "high"
    if version < (4, 6):
        output_config.pop("effort", None)
        if body.get("thinking", {}).get("type") == "adaptive":
            del body["thinking"]
        if COMPACTION_BETA in betas:
            betas = [beta for beta in betas if beta != COMPACTION_BETA]
            edits = body.pop("context_management", {}).get("edits", ())
            if edits := [edit for edit in edits if not edit["type"].startswith("compact")]:
                body["context_management"] = {"edits": edits}
    if model.effort:
        output_config["effort"] = model.effort
    if output_config:
        body["output_config"] = output_config
    return merge_params(body, dict(model.params)), [*betas, *model.betas]


def _without_hosted_tools(message: Message) -> Message:
    """The answer that a search led to stays. The search itself, and citations into it, cannot."""
    if message["role"] != "assistant" or isinstance(message["content"], str):
        return message
    blocks = []
    for block in message["content"]:
        kind = block.get("type", "")
        if kind == "fallback" or (block["name"] if kind == "server_tool_use" else kind).startswith(
            _TOOLS_NOT_ON_BEDROCK
        ):
            continue
        cites_web = any(each.get("type", "").startswith("web_") for each in block.get("citations") or ())
        blocks.append({"type": "text", "text": block["text"]} if cites_web else block)
    return {**message, "content": blocks}
