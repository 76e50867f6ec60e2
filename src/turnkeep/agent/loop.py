"""The loop: call the model, run its tools, and go round until there is an answer or a reason to stop."""

import re
from collections.abc import Callable

from pydantic import BaseModel, ValidationError

from turnkeep.agent.calling import GaveUp, HeadStart, call_model, rewind
from turnkeep.agent.models import Models
from turnkeep.agent.progress import Progress, without_open_server_calls
from turnkeep.agent.reply import Reply
from turnkeep.agent.slices import Slice
from turnkeep.agent.tool_step import ToolStep
from turnkeep.agent.tools import describe_mismatch
from turnkeep.agent.turn import Report, Turn
from turnkeep.contracts.journal import Entry, Recorder
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Failure, Finished, SliceOutcome, Yielded

_TRUNCATED = Failure("token_limit", "The model was cut off before it finished its answer.")
_INVALID_OUTPUT = Failure("invalid_output", "The model's answer did not fit the output model.")
_NO_OUTPUT_AFTER = {
    "max_tokens": _TRUNCATED,
    "model_context_window_exceeded": _TRUNCATED,
    "server_timeout": _TRUNCATED,
    "refusal": Failure("refusal", "The model declined to answer."),
    "max_steps": Failure("max_steps", "The agent used all of its steps before it had an answer."),
    "token_budget": Failure("token_budget", "The agent used its token budget before it had an answer."),
}
_NOT_CONNECTED = Failure("agent_not_ready", "The agent's MCP servers are not connected. Register it with the app.")
_CODE_FENCE = re.compile(r"\A```\w*\n|```\Z")


async def run_slice(
    turn: Turn,
    *,
    models: Models,
    recorder: Recorder,
    should_yield: Callable[[], bool],
    report: Report,
    head_start: HeadStart | None = None,
) -> SliceOutcome:
    """Carry a turn on from its journal. The caller commits what is queued when this returns."""
    run = Slice(turn, recorder, report, Progress(recorder.entries))
    progress = run.progress
    if head_start and (progress.prompt or not head_start.fits(turn)):
        head_start.discard()
        head_start = None
    if not all(server.is_open for server in turn.agent.mcp_servers):
        return Finished("failed", progress.transcript(), failure=_NOT_CONNECTED)
    if progress.prompt is None:
        prompt = turn.agent.prompt
        run.note({"kind": "prompt", "system": prompt.system, "tools": prompt.tools, "binding": prompt.binding})

    advanced = False
    while True:
        step = progress.steps[-1] if progress.steps else None
        if step and step.reply and not step.correction:
            if step.reply["next"] == "tools" and step.shown < len(step.calls):
                if waiting := await ToolStep(run).run():
                    return waiting
                advanced = True
            elif step.reply["next"] == "stop" and (finished := _conclude(run, step.reply)):
                return finished
        if advanced and should_yield():
            return Yielded()
        reply = await call_model(run, models, head_start)
        if isinstance(reply, GaveUp):
            return Finished("failed", progress.transcript(reply.shown_text), failure=reply.failure)
        _record(run, reply)
        head_start, advanced = None, True


def _record(run: Slice, reply: Reply) -> None:
    """Journal a reply together with what follows from it, so that no later slice can decide otherwise."""
    agent, progress = run.turn.agent, run.progress
    reply.answer.finish()
    content, text, stop_reason = _after_fallback(reply.content), reply.answer.text, reply.stop_reason
    if stop_reason == "schema_enforcement_failed":
        rewind(run)
        content, text = [], ""
    calls = [block for block in content if block["type"] == "tool_use"]
    _make_ids_unique(calls, progress, reply.malformed)

    following = "stop"
    if stop_reason == "tool_use" and calls:
        following = "tools"
    elif stop_reason in ("pause_turn", "compaction"):
        following = "model"
    usage = reply.usage
    if following != "stop" and len(progress.steps) >= agent.max_steps:
        following, stop_reason = "stop", "max_steps"
    elif following != "stop" and agent.token_budget and (progress.usage + usage).total >= agent.token_budget:
        following, stop_reason = "stop", "token_budget"

    run.note(
        {
            "kind": "reply",
            "content": content,
            "text": text,
            "stop_reason": stop_reason,
            "next": following,
            "usage": usage.to_json(),
            "model": reply.model,
            "container": reply.container,
            "malformed": reply.malformed,
        }
    )
    for call in calls if following == "tools" else ():
        tool = agent.tools_by_name.get(call["name"])
        frame = {"id": call["id"], "name": call["name"]}
        run.recorder.emit("tool_call", {**frame, "input": call["input"]} if tool and tool.show else frame)
    run.recorder.emit("usage", usage.to_json())


def _after_fallback(content: list[Json]) -> list[Json]:
    """When the API hands a refused reply to another model, the first model's open calls are void."""
    last = max((index for index, block in enumerate(content) if block["type"] == "fallback"), default=0)
    before = [block for block in without_open_server_calls(content[:last]) if block["type"] != "tool_use"]
    return before + content[last:]


def _make_ids_unique(calls: list[Json], progress: Progress, malformed: list[str]) -> None:
    """A repeated id would inherit the earlier call's approval and idempotency key."""
    taken = {call_id for step in progress.steps for call_id in step.results} if calls else set()
    for call in calls:
        call.setdefault("input", {})
        given = call["id"]
        while call["id"] in taken:
            call["id"] += f"_{len(taken)}"
        if call["id"] != given and given in malformed:
            malformed.append(call["id"])
        taken.add(call["id"])


def _conclude(run: Slice, reply: Entry) -> Finished | None:
    """None when the model gets one more try at its structured answer."""
    progress, stop_reason = run.progress, reply["stop_reason"]
    if run.turn.output is None:
        return Finished("completed", progress.transcript(), stop_reason)
    if stop_reason in _NO_OUTPUT_AFTER:
        return Finished("failed", progress.transcript(), stop_reason, _NO_OUTPUT_AFTER[stop_reason])
    output = _read_output(run.turn.output, reply["content"])
    if not isinstance(output, str):
        return Finished("completed", progress.transcript(), stop_reason, output=output)
    if any(step.correction for step in progress.steps):
        return Finished("failed", progress.transcript(), stop_reason, _INVALID_OUTPUT)
    correction = f"That answer does not fit the required schema. {output}\nAnswer again, with only the JSON."
    run.note({"kind": "correction", "text": correction})
    return None


def _read_output(model: type[BaseModel], content: list[Json]) -> Json | str:
    """The validated answer, or what is wrong with it. Text before a server tool's result is narration."""
    start = max((index + 1 for index, block in enumerate(content) if "tool_use_id" in block), default=0)
    text = "".join(block["text"] for block in content[start:] if block["type"] == "text")
    try:
        return model.model_validate_json(_CODE_FENCE.sub("", text.strip())).model_dump(mode="json", by_alias=True)
    except ValidationError as error:
        return describe_mismatch(error)
    except Exception as error:  # An app's own validator can raise anything.
        return f"Checking it failed with {type(error).__name__}."
