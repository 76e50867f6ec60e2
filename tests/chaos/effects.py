"""Nothing happens twice: the rules for model calls and tools, which turns and jobs share."""

from collections import defaultdict
from itertools import pairwise

from tests.chaos.evidence import CallId


def check_effects(run, causes, recorded, *, completed):
    """`recorded` holds the (step, serial) of each reply that a client or the receiver was shown as final."""
    recorded = set(recorded) | {(each.call.step, each.call.serial) for each in run.tool_runs}
    recorded |= {(told.step, told.serial) for call in run.model_calls for told in call.told}
    replies = {}
    for step, serial in sorted(recorded):
        if replies.setdefault(step, serial) != serial:
            yield "two-replies", f"model calls {replies[step]} and {serial} both took effect as step {step}"
    yield from _model_calls(run, causes, replies)
    yield from _tool_runs(run, causes)
    if completed:
        yield from _tool_results(run, causes, replies)


def _model_calls(run, causes, replies):
    for step in range(len(run.plan.steps)):
        calls = [call for call in run.model_calls if call.step == step]
        # No check of the fence can stop a request that was about to leave when its process froze.
        late = [call for call in calls if call.serial > replies.get(step, call.serial)]
        for call in late:
            if not causes.just_woke(call.process, call.at) or sum(each.process == call.process for each in late) > 1:
                yield "call-repeated", f"{call.process} called the model again for step {step}, which was recorded"
        for call, following in pairwise(call for call in calls if call not in late):
            stopped = causes.stopped(call.process, call.at, following.at) or causes.just_woke(call.process, call.at)
            if not (call.broke or stopped or causes.is_head_start(call)):
                yield "call-wasted", f"model call {call.serial} was made again, though {call.process} was healthy"


def _tool_runs(run, causes):
    by_place = defaultdict(list)
    for each in run.tool_runs:
        by_place[each.call.step, each.call.index].append(each)
    for (step, index), runs in by_place.items():
        planned, first = run.plan.steps[step].tools[index], runs[0]
        if len(runs) > 1 and planned.name != "look":
            yield "tool-twice", f"{planned.name} {first.call} ran on {[each.process for each in runs]}"
        elif any(not causes.stopped(one.process, one.at, other.at) for one, other in pairwise(runs)):
            yield "tool-twice", f"{planned.name} {first.call} ran again, though its process was healthy"
        if len({each.key for each in runs}) > 1:
            yield "key-changed", f"{first.call} had more than one idempotency key"
        for each in runs if planned.name == "order" else ():
            answers = [sent for sent in run.sent("answer") if sent.about == str(each.call) and sent.at < each.at]
            if not (planned.approved and answers):
                yield "unapproved", f"{each.call} ran without approval"


def _tool_results(run, causes, replies):
    """What the model was last told of each tool call must be what happened."""
    last = next((call for call in run.model_calls if call.serial == replies.get(len(run.plan.steps) - 1)), None)
    for step, planned in enumerate(run.plan.steps):
        for index, tool in enumerate(planned.tools):
            call = CallId(run.plan.name, step, index, replies.get(step))
            told = last.told.get(call, "") if last else ""
            runs = [each for each in run.tool_runs if each.call == call]
            if not tool.approved:
                true = "denied" in told
            elif "outcome is unknown" in told:
                true = tool.name != "look" and causes.lost_track_of(call, runs)
            else:
                true = told == f"did {call}" and any(each.ended for each in runs)
            if not true:
                yield "false-result", f"{tool.name} {call} ran {len(runs)} times, and the model was told {told!r}"
