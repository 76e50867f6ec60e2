import asyncio
import threading
from collections import Counter

import pytest

from tests.agent.driver import by_step, staged, user
from tests.support import async_wait_until
from turnkeep.agent import Agent, ToolContext, tool
from turnkeep.agent.progress import OUTCOME_UNKNOWN
from turnkeep.contracts.errors import FenceLost
from turnkeep.contracts.frames import apply_rewinds
from turnkeep.contracts.outcomes import Waiting
from turnkeep.testing import Break, Hold, MemoryRecorder, Text, Thinking, ToolCall


class Tools:
    """Tools that count their runs, and wait at a gate if asked to."""

    def __init__(self):
        self.runs = Counter()
        self.ends = Counter()
        self.keys = []
        self.gate = asyncio.Event()

        async def work(ctx: ToolContext, label: str, wait: bool = False) -> str:
            self.runs[label] += 1
            self.keys.append((label, ctx.idempotency_key))
            if wait:
                await self.gate.wait()
                ctx.emit("late", label)
            self.ends[label] += 1
            return label

        self.agent = Agent(
            "Be brief.",
            tools=[
                tool(name="write")(work),
                tool(name="read", repeatable=True)(work),
                tool(name="order", needs_approval=True)(work),
            ],
        )


def call(name, label, **more):
    return ToolCall(name, {"label": label, **more}, id=label)


LONG_TURN = by_step(
    [Thinking("Plan"), "First I look.", call("read", "a"), call("read", "b")],
    [Thinking(), call("read", "c")],
    "All done now.",
)


async def test_slicing_changes_no_byte():
    async with staged(LONG_TURN) as stage:
        whole, sliced = stage.run(Tools().agent), stage.run(Tools().agent)
        assert await whole.finish() == await sliced.finish(yielding=True)
        assert (whole.slices, sliced.slices) == (1, 3)
        assert whole.recorder.encoded == sliced.recorder.encoded
        assert [each.body for each in stage.requests[:3]] == [each.body for each in stage.requests[3:]]


class CutRecorder(MemoryRecorder):
    """Notes each point at which a store could have cut the queue: wherever the loop gave way to other tasks."""

    def __init__(self):
        super().__init__()
        self.cuts = set()

    def emit(self, event, data):
        frame_id = super().emit(event, data)
        if event in ("text", "thinking"):
            self._cut()
        asyncio.get_running_loop().call_soon(self._cut)
        return frame_id

    def note(self, entry):
        super().note(entry)
        asyncio.get_running_loop().call_soon(self._cut)

    def _cut(self):
        self.cuts.add((len(self.encoded), len(self.entries)))


async def test_a_crash_at_any_point_leaves_the_same_turn():
    async with staged(LONG_TURN) as stage:
        whole = stage.run(Tools().agent)
        whole.recorder = CutRecorder()
        expected = await whole.finish()
        await asyncio.sleep(0)
        assert len(whole.recorder.cuts) > 10
        for frame_count, entry_count in sorted(whole.recorder.cuts):
            stage.requests.clear()
            resumed = stage.run(Tools().agent)
            resumed.recorder.encoded = whole.recorder.encoded[:frame_count]
            resumed.recorder.entries = whole.recorder.entries[:entry_count]
            recorded = sum(entry["kind"] == "reply" for entry in resumed.recorder.entries)
            outcome = await resumed.finish()
            assert outcome.transcript.messages == expected.transcript.messages
            assert [frame[1:] for frame in apply_rewinds(resumed.frames)] == [frame[1:] for frame in whole.frames]
            assert len(stage.requests) == 3 - recorded


async def test_stopping_closes_the_connection_and_keeps_the_text_shown():
    async with staged([["Look.", call("read", "a")], [Thinking("x"), Text("Half ", Hold(), "way")], "ok"]) as stage:
        run = stage.run(agent := Tools().agent)
        await run.stop_when(lambda: run.text.endswith("Half "))
        await async_wait_until(stage.requests[1].closed.is_set)
        assert run.transcript.text == "Look.\n\nHalf "
        assert run.transcript.messages[-1] == {"role": "assistant", "content": [{"type": "text", "text": "Half "}]}
        following = stage.run(agent, [user("Hello"), *run.transcript.messages, user("Go on")])
        assert (await following.finish()).status == "completed"


async def test_there_is_no_rewind_when_nothing_was_shown():
    hold = Hold()
    async with staged([hold, "ok"]) as stage:
        run = stage.run(Agent())
        await run.stop_when(hold.reached.is_set)
        await run.finish()
    assert run.names == ["step", "text", "usage"]


async def test_after_a_crash_only_unfinished_repeatable_calls_run_again():
    tools = Tools()
    first = [call("write", "w", wait=True), call("read", "r", wait=True), call("write", "done")]
    same_again = ToolCall("write", {"wait": True, "label": "w"}, id="again")
    async with staged([first, [same_again, call("write", "other")], "ok"]) as stage:
        run = stage.run(tools.agent)
        await run.stop_when(lambda: any(entry["kind"] == "result" for entry in run.recorder.entries))
        left = [block["content"] for block in run.transcript.messages[-1]["content"]]
        assert left == [OUTCOME_UNKNOWN, OUTCOME_UNKNOWN, "done"]

        await asyncio.sleep(0.01)
        tools.gate.set()
        await async_wait_until(lambda: tools.ends["w"])
        assert (tools.ends["r"], run.events("data")) == (0, [])
        await run.finish()
    assert tools.runs == {"w": 1, "r": 2, "done": 1, "other": 1}
    assert [block["content"] for block in stage.requests[1].tool_results] == [OUTCOME_UNKNOWN, "r", "done"]
    assert "identical call" in stage.requests[2].tool_results[0]["content"]
    assert [each["id"] for each in run.events("tool_result")] == ["w", "r", "done", "again", "other"]
    assert len(set(tools.keys)) == len({key for _, key in tools.keys}) == 4


async def test_a_process_that_lost_its_run_starts_no_tool():
    class Fenced(MemoryRecorder):
        async def commit(self):
            raise FenceLost

    tools = Tools()
    async with staged([call("write", "w")]) as stage:
        run = stage.run(tools.agent)
        run.recorder = Fenced()
        with pytest.raises(FenceLost):
            await run.slice()
    assert not tools.runs


async def test_a_run_keeps_its_prompt_and_tools_across_a_deploy():
    async with staged([[Thinking("x"), call("read", "a")], call("read", "b"), "ok"]) as stage:
        run = stage.run(Tools().agent)
        await run.slice(yielding=True)
        assert (await run.finish(agent=Agent("Changed."))).status == "completed"
    assert {(each.system, len(each.body["tools"])) for each in stage.requests} == {("Be brief.", 3)}
    assert "no tool named" in stage.requests[2].tool_results[0]["content"]


async def test_a_job_can_retry_a_passing_failure_on_the_same_journal():
    async with staged([Text("par", Break("overloaded")), "whole"]) as stage:
        run = stage.run(Agent(max_retries=0))
        failed = await run.slice()
        assert (failed.failure.retryable, failed.transcript.text) == (True, "par")
        done = await run.slice()
        assert await run.slice() == done
    assert (run.names, done.transcript.text) == (["step", "text", "rewind", "text", "usage"], "whole")


async def test_journal_entries_do_not_grow_with_the_history():
    async with staged(lambda request: call("read", "a")) as stage:
        agent = Agent(tools=Tools().agent.tools, max_steps=30)
        run = stage.run(agent, "x" * 100_000)
        await run.finish(yielding=True)
    assert max(len(str(entry)) for entry in run.recorder.entries) < 1500


async def test_nothing_runs_until_every_approval_is_answered():
    tools = Tools()
    calls = [call("order", "yes"), call("read", "free"), call("order", "no"), call("order", "late")]
    async with staged([[*calls, ToolCall("order", {}, id="invalid")], "ok"]) as stage:
        run = stage.run(tools.agent)
        assert await run.slice() == Waiting(("yes", "no", "late"))
        assert await run.slice(verdicts={"yes": "approved"}) == Waiting(("no", "late"))
        assert not tools.runs
        assert all("not run" in block["content"] for block in run.transcript.messages[-1]["content"])
        await run.finish(verdicts={"yes": "approved", "no": "denied", "late": "expired"})
    assert tools.runs == {"yes": 1, "free": 1}
    assert [each["id"] for each in run.events("approval")] == ["yes", "no", "late"]
    told = [block["content"] for block in stage.requests[1].tool_results]
    assert "denied" in told[2] and "expired" in told[3] and "Invalid arguments" in told[4]


async def test_an_approval_does_not_cover_a_later_call_with_the_same_id():
    tools = Tools()
    async with staged(lambda request: call("order", "same")) as stage:
        run = stage.run(tools.agent)
        await run.slice()
        assert isinstance(await run.slice(verdicts={"same": "approved"}), Waiting)
    assert tools.runs == {"same": 1}


async def test_progress_frames_keep_call_order_whichever_tool_is_faster():
    second_has_emitted = threading.Event()

    @tool
    def report(ctx: ToolContext, label: str) -> str:
        if label == "first":
            assert second_has_emitted.wait(30)
        ctx.emit("progress", label)
        second_has_emitted.set()
        return label

    async with staged([[call("report", "first"), call("report", "second")], "ok"]) as stage:
        run = stage.run(Agent(tools=[report]))
        await run.finish()
    shown = [(frame.event, frame.data.get("value") or frame.data["id"]) for frame in run.frames[4:8]]
    assert shown == [("data", "first"), ("tool_result", "first"), ("data", "second"), ("tool_result", "second")]
