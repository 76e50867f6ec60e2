"""Runs one tool call, and turns whatever happens into a result for the model."""

import asyncio
import traceback
from typing import Any

import structlog
from opentelemetry import trace
from pydantic_core import to_jsonable_python

from turnkeep.agent.progress import OUTCOME_UNKNOWN
from turnkeep.agent.slices import tracer
from turnkeep.agent.tools import Blocks, OutcomeUnknown, Tool, ToolContext, ToolError
from turnkeep.contracts.jsonio import Json, dumps, loads, whole_characters

log = structlog.get_logger()

_NO_OUTPUT = "(no output)"


def failed(message: str) -> Json:
    return {"content": message, "is_error": True}


def unknown() -> Json:
    return {**failed(OUTCOME_UNKNOWN), "unknown": True}


def plain_json(value: Any) -> Any:
    """A copy that reads the same after it has been stored."""
    return loads(dumps(to_jsonable_python(_mend_text(value), by_alias=True, inf_nan_mode="null", fallback=str)))


def result_of_error(tool: Tool, error: BaseException, limit: int) -> Json:
    if isinstance(error, ToolError):
        return failed(_cut(whole_characters(str(error)), limit).strip() or "The tool failed.")
    if isinstance(error, OutcomeUnknown):
        return failed("Contact with the tool was lost.") if tool.repeatable else unknown()
    # An exception's text can hold secrets or user data, and the model would repeat them.
    where = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-8:]]
    log.error("tool_failed", tool=tool.name, error_class=type(error).__name__, where=where)
    return failed(f"The tool failed with {type(error).__name__}.")


async def execute(tool: Tool, ctx: ToolContext, arguments: Json, limit: int) -> Json:
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool.name}
    with tracer.start_as_current_span(
        f"execute_tool {tool.name}", attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as span:
        # In a task of its own, so that a tool that swallows its cancellation cannot hold up the turn.
        task = asyncio.create_task(_outcome(tool, ctx, arguments, limit))
        try:
            done, _ = await asyncio.wait([task], timeout=tool.timeout)
        finally:
            task.cancel()
        if not done:
            log.warning("tool_timed_out", tool=tool.name)
            timed_out = f"The tool timed out after {tool.timeout:g} s."
            result = failed(timed_out) if tool.repeatable else unknown() | failed(f"{timed_out} {OUTCOME_UNKNOWN}")
        elif task.cancelled():
            result = result_of_error(tool, OutcomeUnknown(), limit)
        else:
            result = task.result()
        if result["is_error"]:
            span.set_status(trace.StatusCode.ERROR)
        return result


async def _outcome(tool: Tool, ctx: ToolContext, arguments: Json, limit: int) -> Json:
    try:
        value = await tool.invoke(ctx, arguments)
    except (Exception, SystemExit) as error:
        return result_of_error(tool, error, limit)
    try:
        return _succeeded(value, limit, show=tool.show)
    except Exception as error:
        log.error("tool_result_unreadable", tool=tool.name, error_class=type(error).__name__)
        return unknown() | failed("The tool ran to its end, but its result cannot be written as JSON.")


def _succeeded(value: Any, limit: int, *, show: bool) -> Json:
    content: str | list[Json]
    if isinstance(value, Blocks):
        output = content = _cut_blocks(plain_json(value.content), limit) or _NO_OUTPUT
    else:
        output = plain_json(value)
        text = output if isinstance(output, str) else dumps(output).decode()
        content = _cut(text, limit) if text.strip() else _NO_OUTPUT
        if len(text) > limit:
            output = content
    return {"content": content, "is_error": False, **({"output": output} if show else {})}


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n\n[Cut short: these are the first {limit} of {len(text)} characters. Ask for less.]"


def _cut_blocks(blocks: list[Json], limit: int) -> list[Json]:
    kept = []
    for block in blocks:
        if block["type"] != "text":
            kept.append(block)
        elif limit >= 0 and block["text"].strip():
            kept.append({**block, "text": _cut(block["text"], limit)})
            limit -= len(block["text"])
    return kept


def _mend_text(value: Any) -> Any:
    """Pydantic refuses half of a surrogate pair in a key."""
    if isinstance(value, str):
        return value if value.isascii() else whole_characters(value)
    if isinstance(value, dict):
        return {_mend_text(key): _mend_text(item) for key, item in value.items()}
    return [_mend_text(item) for item in value] if isinstance(value, list) else value
