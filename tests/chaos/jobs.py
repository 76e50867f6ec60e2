"""The rules for a job's receipts and its result."""

from tests.chaos.effects import check_effects
from tests.chaos.evidence import words_of


def _delivered(run):
    return next((callback.body for callback in run.callbacks if callback.accepted), None)


def job_outcome(run):
    body = _delivered(run)
    return "unfinished" if body is None else body["error_class"] or body["status"].lower()


def check_job(run, causes):
    outcome, recorded = job_outcome(run), []
    if len({callback.webhook_id for callback in run.callbacks}) > 1:
        yield "two-results", "its callbacks have different webhook ids"
    if any(callback.body != run.callbacks[0].body for callback in run.callbacks):
        yield "two-results", f"its callbacks differ: {[callback.body for callback in run.callbacks]}"
    if not all(callback.signed for callback in run.callbacks):
        yield "unsigned", "a callback's signature does not verify"
    yield from _receipts(run)

    if outcome == "unfinished":
        yield "unfinished", "the receiver never took a result"
    else:
        body, status = _delivered(run), run.answer_to("status") or {}
        if any(status.get(name) != body[name] for name in ("status", "result", "error_class")):
            yield "status-differs", f"the callback says {body}, and the status route {status}"
        if outcome == "completed":
            last = len(run.plan.steps) - 1
            recorded = [
                (last, call.serial)
                for call in run.model_calls
                if call.step == last and not call.broke
                if body["result"]["summary"] == "".join(words_of(call.serial, run.plan.steps[last].words))
            ]
            if not recorded:
                yield "wrong-text", f"no model call of this job said {body['result']}"
        elif not causes.allow(outcome, body["dispatch_path"]):
            yield "unexcused-failure", f"no fault accounts for {outcome} on the {body['dispatch_path']} path"
    yield from check_effects(run, causes, recorded, completed=outcome == "completed")


def _receipts(run):
    receipts = [exchange for exchange in run.sent("start") if exchange.status in (200, 202)]
    if sum(not receipt.body["duplicate"] for receipt in receipts) > 1:
        yield "two-runs", "more than one delivery was taken as new"
    for receipt in receipts:
        delivered = any(callback.accepted and callback.at < receipt.answered_at for callback in run.callbacks)
        if receipt.body["dispatch_path"] == "inline" and not delivered:
            yield "early-receipt", "an inline delivery got a 2xx before its result was delivered"
