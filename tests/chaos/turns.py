"""The rules for a chat turn's streams and its ending."""

from tests.chaos.effects import check_effects
from tests.chaos.evidence import CallId, words_of
from turnkeep.contracts.frames import decode


def turn_outcome(run):
    return _outcome(list(decode(run.replay)))


def check_turn(run, causes):
    frames, status = list(decode(run.replay)), run.answer_to("status") or {}
    outcome = _outcome(frames)
    yield from _streams(run, causes)
    if outcome == "unfinished":
        yield "unfinished", "its stream has no `done`"
        yield from check_effects(run, causes, (), completed=False)
        return

    steps, problems = _steps(frames)
    yield from problems
    recorded = [(index, _serial(text)) for index, (text, whole) in enumerate(steps) if whole]
    yield from _text(run, steps, completed=outcome == "completed")
    yield from check_effects(run, causes, recorded, completed=outcome == "completed")
    announced = {CallId.parse(frame.data["id"]) for frame in frames if frame.event == "tool_call"}
    for each in run.tool_runs:
        if each.call not in announced:
            yield "tool-unrecorded", f"{each.call} ran on {each.process}, and the stream never announced it"

    final, text = frames[-1].data["status"], "".join(text for text, _ in steps)
    if (status.get("status"), status.get("text")) != (final, text):
        yield "status-differs", f"the stream says {final} {text!r}, and the status route {status}"
    for cancel in run.sent("cancel"):
        if cancel.status == 200 and cancel.body["status"] != final:
            yield "two-endings", f"a cancel was answered with {cancel.body['status']}, and the run ended {final}"
    if outcome == "cancelled" and not run.sent("cancel"):
        yield "unexcused-failure", "it was cancelled, and nobody had asked"
    elif outcome not in ("completed", "cancelled") and not causes.allow(outcome, status.get("dispatch_path")):
        yield "unexcused-failure", f"no fault accounts for {outcome} on the {status.get('dispatch_path')} path"
    if run.plan.in_conversation:
        yield from _history(run, text)


def _outcome(frames):
    if not frames or frames[-1].event != "done":
        return "unfinished"
    return next((frame.data["code"] for frame in frames if frame.event == "error"), frames[-1].data["status"])


def _streams(run, causes):
    for raw in {run.replay, *(view.raw for view in run.views)}:
        frames = list(decode(raw))
        events = [frame.event for frame in frames]
        if [frame.id for frame in frames] != list(range(len(frames))):
            yield "frame-ids", f"a stream's ids are {[frame.id for frame in frames]}"
        if events[:1] != ["start"] or events[-1] != "done" or events.count("start") + events.count("done") != 2:
            yield "one-done", f"a stream's events are {events}"
    for view in run.views:
        frames = list(decode(view.raw))
        never_began = len(frames) == 3 and _outcome(frames) == "start_failed" and causes.joined_a_failed_start(view)
        if view.raw != run.replay and not never_began:
            yield "replay-differs", f"a client saw {len(frames)} frames ending {_outcome(frames)}, unlike the replay"


def _steps(frames):
    """Each step's text after rewinds, and whether its reply was recorded. Apart from the product's own fold."""
    steps, problems = [], []
    for frame in frames:
        if frame.event == "step":
            steps.append([frame])
        elif frame.event == "rewind":
            after = frame.data["after"]
            if not steps or after < steps[-1][0].id or any(each.event == "usage" for each in steps[-1]):
                problems.append(("bad-rewind", f"frame {frame.id} takes back what was recorded"))
            else:
                steps[-1] = [each for each in steps[-1] if each.id <= after]
        elif steps:
            steps[-1].append(frame)
    return [
        (
            "".join(frame.data["delta"] for frame in step if frame.event == "text"),
            any(frame.event == "usage" for frame in step),
        )
        for step in steps
    ], problems


def _serial(text):
    return int(text.partition(":")[0]) if text.strip() else -1


def _text(run, steps, *, completed):
    planned = run.plan.steps
    if len(steps) > len(planned) or (completed and [whole for _, whole in steps] != [True] * len(planned)):
        yield "wrong-text", f"{len(planned)} steps were planned, and the stream has {steps}"
    for index, ((text, whole), step) in enumerate(zip(steps, planned, strict=False)):
        separator = "\n\n" if index else ""
        calls = [call for call in run.model_calls if call.step == index and not (whole and call.broke)]
        said = [separator + "".join(words_of(call.serial, step.words)) for call in calls]
        may_be_cut = not whole and index == len(steps) - 1
        if not (any(each.startswith(text) for each in [separator, *said]) if may_be_cut else text in said):
            yield "wrong-text", f"step {index} reads {text!r}, which no model call said"


def _history(run, text):
    said = {"user": [], "assistant": []}
    for message in (run.answer_to("history") or {}).get("messages", ()):
        content = message["content"]
        blocks = [{"text": content}] if isinstance(content, str) else content
        said[message["role"]] += [block["text"] for block in blocks if "text" in block]
    if said["user"] != [run.plan.name] or " ".join(said["assistant"]).split() != text.split():
        yield "history-differs", f"the stream says {text!r}, and the conversation {said}"
