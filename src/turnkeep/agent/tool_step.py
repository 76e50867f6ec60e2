"""The tool calls of one step: approvals, intents, concurrent runs, and frames in call order."""

import asyncio
import hashlib
import threading
from collections import defaultdict
from functools import partial
from typing import Any

from turnkeep.agent.slices import Slice
from turnkeep.agent.tool_results import execute, failed, plain_json, result_of_error, unknown
from turnkeep.agent.tools import Tool, ToolContext
from turnkeep.contracts.jsonio import Json, dumps
from turnkeep.contracts.outcomes import Waiting

_NOT_APPROVED = {
    "denied": "The user denied this tool call, so it was not run.",
    "expired": "The request for approval expired with no answer, so this tool call was not run.",
}
_REPEAT_REFUSED = "Not run: an identical call earlier in this turn has an unknown outcome, and may have taken effect."

# The event loop holds tasks weakly, and a tool that cannot be repeated outlives a turn that is stopped.
_running: set[asyncio.Task[Json]] = set()


class ToolStep:
    def __init__(self, run: Slice) -> None:
        self._run = run
        self._agent = run.turn.agent
        self._step = run.progress.steps[-1]
        self._calls = self._step.calls
        self._held: defaultdict[str, list[Json]] = defaultdict(list)
        self._stopped = False
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()

    async def run(self) -> Waiting | None:
        """Nothing of a step runs until all of its approvals are answered, so their order changes no frame."""
        plans = [(call, self._plan(call)) for call in self._calls if call["id"] not in self._step.results]
        verdicts = dict(self._run.turn.verdicts)
        for call, plan in plans:
            if isinstance(plan, tuple) and plan[0].needs_approval and call["id"] not in self._step.asked:
                self._run.note({"kind": "asked", "id": call["id"]})
                self._run.recorder.emit("approval", {"id": call["id"], "name": call["name"], "input": call["input"]})
                verdicts.pop(call["id"], None)  # an earlier step may have used the same id
        asked = [call["id"] for call, _ in plans if call["id"] in self._step.asked]
        if unanswered := tuple(call_id for call_id in asked if call_id not in verdicts):
            return Waiting(unanswered)

        ready: dict[str, tuple[Tool, Json]] = {}
        for call, plan in plans:
            call_id = call["id"]
            if call_id in asked and verdicts[call_id] != "approved":
                self._settle(call_id, failed(_NOT_APPROVED[verdicts[call_id]]))
            elif isinstance(plan, tuple):
                self._run.note({"kind": "intent", "id": call_id})
                ready[call_id] = plan
            else:
                self._settle(call_id, plan)
        if ready:
            await self._run.recorder.commit()
            await self._execute(ready)
        self._show_finished()
        return None

    def _plan(self, call: Json) -> tuple[Tool, Json] | Json:
        """The tool and its arguments, or the result of a call that must not run."""
        tool = self._agent.tools_by_name.get(call["name"])
        if call["id"] in self._step.intents and not (tool and tool.repeatable):
            return unknown()
        if tool is None:
            return failed(f"There is no tool named {call['name']}.")
        if self._step.reply and call["id"] in self._step.reply["malformed"]:
            return failed("Invalid arguments. The input was not a JSON object.")
        try:
            arguments = tool.parse(call["input"])
            if not tool.repeatable and any(tool.parse(given) == arguments for given in self._unknown_inputs(tool)):
                return failed(_REPEAT_REFUSED)
        except Exception as error:
            return result_of_error(tool, error, self._agent.max_tool_result_chars)
        # A default made afresh for each call would hide a repeat from the comparison above.
        if not tool.repeatable and call["input"] in self._unknown_inputs(tool):
            return failed(_REPEAT_REFUSED)
        return tool, arguments

    def _unknown_inputs(self, tool: Tool) -> list[Json]:
        return [
            call["input"]
            for step in self._run.progress.steps[:-1]
            for call_id, result in step.results.items()
            if result.get("unknown")
            for call in step.calls
            if call["id"] == call_id and call["name"] == tool.name
        ]

    async def _execute(self, ready: dict[str, tuple[Tool, Json]]) -> None:
        tasks: dict[asyncio.Task[Json], str] = {}
        for call_id, (tool, arguments) in ready.items():
            work = execute(tool, self._context(call_id), arguments, self._agent.max_tool_result_chars)
            task = asyncio.create_task(work)
            tasks[task] = call_id
            _running.add(task)
            task.add_done_callback(_running.discard)
        try:
            while tasks:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    self._settle(tasks.pop(task), task.result())
        finally:
            self._stopped = True
            for task, call_id in tasks.items():
                if ready[call_id][0].repeatable:
                    task.cancel()

    def _context(self, call_id: str) -> ToolContext:
        turn = self._run.turn
        key = hashlib.sha256(dumps([turn.user_id, turn.run_id, call_id])).hexdigest()[:32]
        return ToolContext(turn.user_id, turn.run_id, key, turn.context, turn.resources, partial(self._emit, call_id))

    def _emit(self, call_id: str, name: str, value: Any) -> None:
        data = {"name": str(name), "value": plain_json(value)}
        if threading.get_ident() == self._thread:
            self._send_data(call_id, data)
        elif not self._stopped:
            self._loop.call_soon_threadsafe(self._send_data, call_id, data)

    def _send_data(self, call_id: str, data: Json) -> None:
        """Only the first unfinished call is live. The rest wait their turn, so that timing cannot reorder frames."""
        if self._stopped or call_id in self._step.results:
            return
        if self._calls[self._step.shown]["id"] == call_id:
            self._run.recorder.emit("data", data)
        else:
            self._held[call_id].append(data)

    def _settle(self, call_id: str, result: Json) -> None:
        self._run.note({"kind": "result", "id": call_id, "data": self._held.pop(call_id, []), **result})
        self._show_finished()

    def _show_finished(self) -> None:
        emit = self._run.recorder.emit
        for call in self._calls[self._step.shown :]:
            result = self._step.results.get(call["id"])
            for data in result["data"] if result else self._held.pop(call["id"], []):
                emit("data", data)
            if result is None:
                return
            frame = {"id": call["id"], "name": call["name"], "is_error": result["is_error"]}
            emit("tool_result", {**frame, "output": result["output"]} if "output" in result else frame)
            self._run.note({"kind": "shown"})
