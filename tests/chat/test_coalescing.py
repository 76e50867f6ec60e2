import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.chat.conftest import INLINE
from turnkeep.contracts import frames
from turnkeep.runs.coalescing import Coalescer
from turnkeep.testing import Break, MemoryRecorder, Text, ToolCall

WINDOW = 0.0005


def joined(stream):
    """What a client ends up with: the frames that stand, with adjacent text as one."""
    result = []
    for frame in frames.apply_rewinds(stream):
        if frame.event == "text" and result and result[-1][0] == "text":
            result[-1] = ("text", {"delta": result[-1][1]["delta"] + frame.data["delta"]})
        else:
            result.append((frame.event, frame.data))
    return result


async def play(moves, wrap):
    stored = MemoryRecorder()
    recorder = wrap(stored)
    step, length = recorder.emit("step", {"index": 0}), 0
    for move in moves:
        match move:
            case "step":
                step = recorder.emit("step", {"index": 0})
            case "rewind" if recorder.frame_count > step + 1:
                recorder.emit("rewind", {"after": step})
            case "cite":
                recorder.emit("citation", {"source": {}, "start": 0, "end": length})
            case "note":
                recorder.note({"kind": "shown"})
            case "pause":
                await asyncio.sleep(2 * WINDOW)
            case [text]:
                length += len(text.encode("utf-16-le")) // 2
                recorder.emit("text", {"delta": text})
    await recorder.commit()
    return joined(stored.frames)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(["step", "rewind", "cite", "note", "pause"]) | st.tuples(st.text(min_size=1))))
def test_coalescing_changes_no_text_offset_or_other_event(moves):
    assert asyncio.run(play(moves, lambda each: Coalescer(each, WINDOW))) == asyncio.run(play(moves, lambda each: each))


async def test_a_coalesced_turn_has_fewer_frames_and_the_same_content(serve, model):
    streams, cited = [], {"type": "char_location", "cited_text": "x"}
    for window in (0, 1000):
        chat = (await serve(worker=False, TURNKEEP_COALESCE_MS=window, **INLINE)).acting_as(f"user{window}")
        model.on(
            "go",
            Text("wr", "ong", Break("overloaded")),
            ["a 😀 b c d", Text("so it is", citations=[cited]), ToolCall("quote", {"symbol": "A"}, id="t1")],
            "one two three four",
        )
        streams.append(await chat.turn("go", run_id="r"))
    plain, coalesced = streams
    assert joined(coalesced.frames) == joined(plain.frames) and plain.data("citation")
    assert coalesced.outcome == "completed" and coalesced.events.count("text") < plain.events.count("text") / 2
