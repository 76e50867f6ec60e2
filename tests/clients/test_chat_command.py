import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support import wait_until
from turnkeep.testing import Break, Hold, HttpError, Text, ToolCall
from turnkeep.testing.processes import HOST, free_port

COMMAND = [sys.executable, "-m", "turnkeep", "chat"]


@pytest.fixture
def place(gateway, token, tmp_path):
    return {"env": os.environ | {"TURNKEEP_URL": gateway.url, "TURNKEEP_TOKEN": token}, "cwd": tmp_path}


def chat(place, *arguments, piped=""):
    return subprocess.run([*COMMAND, *arguments], input=piped, capture_output=True, text=True, **place)


@contextmanager
def terminal(place):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(COMMAND, stdin=theirs, stdout=theirs, stderr=theirs, **place)
    screen = bytearray()

    def see(text):
        def shown():
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 4096))
            return text.encode() in screen

        wait_until(shown, message=f"{text!r} in {screen}")
        del screen[: screen.index(text.encode()) + len(text.encode())]

    try:
        yield process, see, lambda text: os.write(ours, text.encode())
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_a_pipe_gets_only_the_answer_that_stands_with_controls_disarmed(place, stage):
    stage.script(Text("Wrong ", Break("overloaded")), "Right \x1b]0;title\x07")
    result = chat(place, piped="Two\nlines")
    assert (result.returncode, result.stdout) == (0, "Right \\x1b]0;title\\x07\n")
    assert stage.requests[0].user_text == "Two\nlines"


def test_an_approval_with_nobody_to_ask_waits_and_can_be_answered_later(place, stage):
    stage.script(ToolCall("buy", {"item": "tea"}), "Done.")
    asked = chat(place, "Buy", "tea")
    assert asked.returncode == 1
    answered = chat(place, "--follow", re.search(r"--follow (\w+)", asked.stderr)[1], "--approve", "--json")
    frames = [json.loads(line) for line in answered.stdout.splitlines()]
    assert [frame["id"] for frame in frames] == list(range(len(frames)))
    assert [frame["data"]["output"] for frame in frames if frame["event"] == "tool_result"] == ["bought tea"]


def test_failures_are_named(place, stage):
    stage.script(HttpError(400))
    failed = chat(place, "Hello")
    assert failed.returncode == 1 and "model_rejected" in failed.stderr
    assert "unauthorized" in chat(place, "Hello", "--token", "wrong").stderr
    assert "Start `turnkeep dev`" in chat(place, "Hello", "--url", f"http://{HOST}:{free_port()}").stderr


def test_a_terminal_streams_asks_and_cancels(place, stage):
    stage.script(ToolCall("buy", {"item": "tea"}), "Not bought.", Text("Slowly \x1b[2J", Hold()), "Still here.")
    with terminal(place) as (process, see, type_in):
        see("> ")
        type_in("Buy tea\n")
        see('Run buy {"item": "tea"}? [y/N]')
        type_in("n\n")
        see("Not bought.")
        see("> ")
        type_in("Go on\n")
        see("Slowly \\x1b[2J")
        process.send_signal(signal.SIGINT)
        see("[cancelled")
        see("> ")
        type_in("Hello?\n")
        see("Still here.")
        see("> ")
        type_in("\x04")
        assert process.wait(30) == 0
    assert stage.requests[1].tool_results[0]["is_error"]
    assert len(stage.requests[-1].messages) == 7
