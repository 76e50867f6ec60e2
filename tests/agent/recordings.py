"""Recorded streams from the folder in TURNKEEP_RECORDINGS: `*.jsonl`, one event a line."""

import json
import os
from pathlib import Path

import anthropic
import pytest

from turnkeep.testing import Events, ScriptedModel

FOLDER = os.environ.get("TURNKEEP_RECORDINGS")
PATHS = sorted(Path(FOLDER).glob("*.jsonl")) if FOLDER else []
assert PATHS or not FOLDER, f"There is no *.jsonl file in {FOLDER}"

each_recording = pytest.mark.parametrize(
    "path",
    PATHS or [pytest.param(None, marks=pytest.mark.skip(reason="TURNKEEP_RECORDINGS is not set"))],
    ids=lambda path: path and path.stem,
)
SECOND_ANSWER = "Done."


def load(path):
    """The first response of a file."""
    events = [json.loads(line) for line in path.read_bytes().split(b"\n") if line.strip()]
    end = next((index for index, event in enumerate(events) if event["type"] == "message_stop"), len(events))
    return Events(events[: end + 1])


def check_against_sdk(recording, text, messages):
    with (
        ScriptedModel([recording]) as model,
        anthropic.Anthropic(base_url=model.url, api_key="x") as client,
        client.beta.messages.stream(model="m", max_tokens=1, messages=[{"role": "user", "content": "?"}]) as stream,
    ):
        message = stream.get_final_message()
    expected = [_without_nulls(block.to_dict(mode="json", warnings=False)) for block in message.content]
    blocks = messages[0]["content"] if messages else []
    # The API would refuse empty text in the next request.
    assert _without_nulls(blocks) == [block for block in expected if block.get("text") != ""]
    answers = ["".join(block["text"] for block in expected if block["type"] == "text")]
    if message.stop_reason in ("tool_use", "pause_turn", "compaction"):
        answers.append(SECOND_ANSWER)
    assert text == "\n\n".join(filter(None, answers))


def _without_nulls(value):
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
