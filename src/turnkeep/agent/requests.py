"""Builds the request for a turn's next model call."""

from functools import cache

from pydantic import BaseModel

from turnkeep.agent import history
from turnkeep.agent.models import Request
from turnkeep.agent.progress import Progress
from turnkeep.agent.turn import Turn
from turnkeep.contracts.jsonio import Json, dumps

COMPACTION_BETA = "compact-2026-01-12"


def build_request(turn: Turn, progress: Progress) -> Request:
    agent = turn.agent
    prompt = progress.prompt or agent.prompt
    count = len(turn.messages)
    thinking_from = history.first_signed(turn.bindings, prompt.binding, count) if progress.history_signed else count
    messages = history.prepare(turn.messages, thinking_from=thinking_from, cache=agent.cache)
    for step in progress.steps:
        messages += step.messages()

    body: Json = {"max_tokens": agent.max_tokens}
    betas = list(agent.betas)
    system, output_config = prompt.system, {}
    if agent.effort:
        output_config["effort"] = agent.effort
    if turn.output:
        output_config |= _output_format(turn.output)
        if "format" not in output_config:
            system = f"{system}\n\n{_schema_instruction(turn.output)}".lstrip()
    if agent.cache:
        # One breakpoint follows the conversation. The other lets all conversations share the tools and the prompt.
        body["cache_control"] = shared = agent.params.get("cache_control", history.CACHE_BREAKPOINT)
    if system:
        body["system"] = [{"type": "text", "text": system, "cache_control": shared}] if agent.cache else system
    if prompt.tools:
        body["tools"] = prompt.tools
    if isinstance(agent.thinking, dict):
        body["thinking"] = agent.thinking
    elif agent.thinking:
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
    if agent.fast:
        body["speed"] = "fast"
    if progress.container:
        body["container"] = progress.container
    if output_config:
        body["output_config"] = output_config
    body = merge_params(body, agent.params)
    if agent.compaction:
        edit: Json = {"type": "compact_20260112"}
        if agent.compaction is not True:
            edit["trigger"] = {"type": "input_tokens", "value": agent.compaction}
        management = body.get("context_management", {})
        body["context_management"] = {**management, "edits": [*management.get("edits", ()), edit]}
        betas.append(COMPACTION_BETA)
    return Request({**body, "messages": messages}, betas)


def merge_params(body: Json, params: Json) -> Json:
    """Passing a part of `output_config` through must not cost the effort or the output format."""
    merged = body | params
    if "output_config" in body and "output_config" in params:
        merged["output_config"] = body["output_config"] | params["output_config"]
    return merged


@cache
def _output_format(output: type[BaseModel]) -> Json:
    """Empty for a schema with free-form parts, which the API would force to be empty or refuse."""
    # The SDK takes a second to import, which commands that call no model should not pay.
    from anthropic import transform_schema

    schema = output.model_json_schema()
    if _is_open(schema):
        return {}
    try:
        return {"format": {"type": "json_schema", "schema": transform_schema(schema)}}
    except ValueError:
        return {}


@cache
def _schema_instruction(output: type[BaseModel]) -> str:
    return f"Your final answer must be only JSON that fits this schema: {dumps(output.model_json_schema()).decode()}"


def _is_open(schema: object) -> bool:
    if isinstance(schema, dict):
        is_mapping = schema.get("type") == "object" and "properties" not in schema
        return is_mapping or any(map(_is_open, schema.values()))
    return isinstance(schema, list) and any(map(_is_open, schema))
