"""One step's model call: attempts, rewinds and the way down the fallback chain."""

import asyncio
import time
from dataclasses import dataclass

import structlog
from opentelemetry import trace

from turnkeep.agent.answer import Answer
from turnkeep.agent.faults import Fault
from turnkeep.agent.history import has_thinking
from turnkeep.agent.models import Model, Models, Receiver
from turnkeep.agent.progress import Progress
from turnkeep.agent.reply import Reply
from turnkeep.agent.requests import build_request
from turnkeep.agent.slices import Slice, tracer
from turnkeep.agent.turn import CallBroke, Turn
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Failure

log = structlog.get_logger()


class HeadStart:
    """A turn's first model call, begun before anything can be recorded. Its events wait here for the loop."""

    def __init__(self, turn: Turn, models: Models) -> None:
        self.model = _candidates(turn, models, turn.agent.chain[0])[0]
        self._turn = turn
        self._events: list[Json] = []
        self._receive: Receiver = self._events.extend
        self._spent = False
        self._task = asyncio.create_task(self._call(models))
        # Nobody reads the failure of a call that is discarded.
        self._task.add_done_callback(lambda task: task.cancelled() or task.exception())

    def fits(self, turn: Turn) -> bool:
        mine = self._turn
        return not self._spent and (mine.agent, mine.user_id, mine.run_id) == (turn.agent, turn.user_id, turn.run_id)

    async def hand_over(self, receive: Receiver) -> None:
        self._spent = True
        try:
            receive(self._events)
            self._events.clear()
            self._receive = receive
            await self._task
        finally:
            self._task.cancel()

    def discard(self) -> None:
        """Close the call, unless the loop has taken it."""
        if not self._spent:
            self._spent = True
            self._task.cancel()

    async def _call(self, models: Models) -> None:
        await models.stream(self.model, build_request(self._turn, Progress()), lambda events: self._receive(events))


def begin_early(turn: Turn, models: Models) -> HeadStart | None:
    """Open the first call now, if it can only produce words: the run may yet go to another process, or to none."""
    agent = turn.agent
    params = [agent.params, *(model.params for model in agent.chain)]
    acts = agent.server_tools or any(name in each for each in params for name in ("mcp_servers", "container", "thread"))
    return None if acts else HeadStart(turn, models)


@dataclass(frozen=True, slots=True)
class GaveUp:
    failure: Failure
    shown_text: str


async def call_model(run: Slice, models: Models, head_start: HeadStart | None) -> Reply | GaveUp:
    """Begin a step, or take up one that has no reply yet, and get its reply."""
    agent, progress = run.turn.agent, run.progress
    again = bool(progress.steps) and progress.steps[-1].reply is None
    current = _current_model(run)
    if not again:
        frame = run.recorder.emit("step", {"index": len(progress.steps)})
        run.note({"kind": "step", "frame": frame, "model": current.name})
    waiting = _candidates(run.turn, models, current)
    model = head_start.model if head_start else waiting[0]
    waiting = [each for each in waiting if each is not model]
    reason: str = models.outages.why_down(current.key) or "unavailable"
    max_retries = run.turn.max_retries if agent.max_retries is None else agent.max_retries
    attempts = retries = 0
    passing_failure: Failure | None = None

    while True:
        if again or model is not current:
            _begin_attempt(run, model, again=again, change=None if model is current else reason)
        current, again, began = model, True, time.monotonic()
        reply = Reply(model.name, Answer(progress.text, agent.components, run.recorder, run.report), run.recorder)
        fault = await _attempt(run, models, model, reply, head_start)
        if fault is None:
            models.outages.mark_up(model.key)
            return reply
        head_start, attempts, reason = None, attempts + 1, fault.reason
        if fault.passing:
            passing_failure = fault.failure

        unsigned = fault.reason == "signature" and _drop_thinking(run)
        action = "retry" if unsigned else fault.action(can_retry=retries < max_retries, can_switch=bool(waiting))
        duration_ms = int((time.monotonic() - began) * 1000)
        run.report(CallBroke(attempts, max_retries, action == "fail", duration_ms, fault.reason))
        log.warning(
            "model_call_broke", model=model.key, reason=reason, detail=fault.detail, field=fault.field, action=action
        )
        if action == "fail":
            # A fallback that is badly set up must not hide that the trouble with the first choice will pass.
            return GaveUp(passing_failure or fault.failure, reply.answer.text)
        if action == "switch":
            models.outages.mark_down(model.key, fault.reason)
            if fault.reason == "rate_limit":
                waiting.sort(key=lambda each: each.provider == current.provider)
            model, retries = waiting.pop(0), 0
        elif not unsigned:
            await asyncio.sleep(fault.wait_seconds(retries))
            retries += 1


def rewind(run: Slice) -> None:
    """Take back what the current attempt has shown, if anything."""
    step = run.progress.steps[-1]
    if run.recorder.frame_count > step.clean_count:
        run.recorder.emit("rewind", {"after": step.last_standing})


def _current_model(run: Slice) -> Model:
    chain = run.turn.agent.chain
    return next((model for model in chain if model.key == run.progress.link), chain[0])


def _candidates(turn: Turn, models: Models, current: Model) -> list[Model]:
    """A turn stays with the model that it moved to. Models that are down come last."""
    ordered = [current, *(model for model in turn.agent.chain if model is not current)]
    return sorted(ordered, key=lambda model: models.outages.why_down(model.key) is not None)


def _begin_attempt(run: Slice, model: Model, *, again: bool, change: str | None) -> None:
    rewind(run)
    last_standing = run.progress.steps[-1].last_standing
    if change:
        data = {"model": model.name, "provider": model.provider, "reason": change}
        last_standing = run.recorder.emit("model_change", data)
    run.note(
        {
            "kind": "attempt",
            "again": again,
            "link": model.key,
            "model": model.name,
            "last_standing": last_standing,
            "clean_count": run.recorder.frame_count,
        }
    )


def _drop_thinking(run: Slice) -> bool:
    """This turn's own thinking goes too, because its signatures cover what is dropped before it."""
    prompt = run.progress.prompt
    if prompt is None or not has_thinking(build_request(run.turn, run.progress).body["messages"]):
        return False
    run.note({"kind": "unsigned", "binding": f"{prompt.binding}/{run.turn.run_id}"})
    return True


async def _attempt(run: Slice, models: Models, model: Model, reply: Reply, early: HeadStart | None) -> Fault | None:
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": model.provider,
        "gen_ai.request.model": model.name,
    }
    span = tracer.start_span(f"chat {model.name}", kind=trace.SpanKind.CLIENT, attributes=attributes)
    fault = None
    try:
        try:
            if early:
                await early.hand_over(reply.receive)
            else:
                await models.stream(model, build_request(run.turn, run.progress), reply.receive)
        except Fault as error:
            fault = error
        if reply.complete:
            if span.is_recording():
                span.set_attributes({f"gen_ai.usage.{name}": count for name, count in reply.usage.to_json().items()})
            return None
        fault = fault or Fault("broken_stream", detail="no message_stop")
        span.set_status(trace.StatusCode.ERROR, fault.reason)
        return fault
    finally:
        span.end()
