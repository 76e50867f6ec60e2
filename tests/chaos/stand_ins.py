"""The model and the callback receiver. Both follow a run's plan, and note what they see."""

import itertools
import json
import time

from standardwebhooks import Webhook, WebhookVerificationError

from tests.chaos.evidence import Callback, CallId, ModelCall, words_of
from tests.chaos.plans import MODEL_FAULTS
from tests.jobs.sending import CALLBACK_SECRET, RESULT
from tests.support import Recorder
from turnkeep.testing import Break, HttpError, Reply, ScriptedModel, Text, ToolCall
from turnkeep.testing.seen import as_blocks

WORD_SECONDS = 0.05


class PlannedModel(ScriptedModel):
    """The user's message names the run, and the API key names the process."""

    def __init__(self, runs):
        super().__init__(self._reply)
        self._runs = runs
        self._serials = itertools.count()

    def _reply(self, request):
        run = self._runs[request.user_text]
        plan, index = run.plan, sum(message["role"] == "assistant" for message in request.messages)
        step, is_last = plan.steps[index], index == len(plan.steps) - 1
        serial, tried = next(self._serials), sum(call.step == index for call in run.model_calls)
        fault = step.faults[tried] if tried < len(step.faults) else None
        if plan.doomed and is_last:
            fault = MODEL_FAULTS[serial % len(MODEL_FAULTS)]
        process = request.headers["authorization"].removeprefix("Bearer ")
        run.model_calls.append(ModelCall(serial, index, time.monotonic(), process, bool(fault), _told(request)))

        words = words_of(serial, step.words)
        if isinstance(fault, int):
            return HttpError(fault)
        if fault:
            return Reply(Text(*words[: len(words) // 2], Break(fault)), delay=WORD_SECONDS)
        if plan.is_job and is_last:
            result = RESULT | {"summary": "".join(words)}
            return Reply(json.dumps(result), delay=WORD_SECONDS)
        ids = [str(CallId(plan.name, index, position, serial)) for position in range(len(step.tools))]
        calls = [
            ToolCall(tool.name, {"call": call_id, "seconds": tool.seconds}, call_id)
            for tool, call_id in zip(step.tools, ids, strict=True)
        ]
        return Reply(Text(*words), *calls, delay=WORD_SECONDS)


def _told(request):
    return {
        CallId.parse(block["tool_use_id"]): "".join(part["text"] for part in as_blocks(block["content"]))
        for message in request.messages
        for block in as_blocks(message["content"])
        if block["type"] == "tool_result"
    }


def callback_receiver(runs):
    def receive(request):
        run = runs[request.json()["execution_id"]]
        try:
            signed = bool(Webhook(CALLBACK_SECRET).verify(request.body, dict(request.headers)))
        except WebhookVerificationError:
            signed = False
        accepted = len(run.callbacks) >= run.plan.refused_callbacks
        run.callbacks.append(
            Callback(time.monotonic(), request.headers["webhook-id"], request.json(), signed, accepted)
        )
        return 200 if accepted else 503

    return Recorder(receive)
