"""The loop behind real gateways, on both paths."""

import uuid

import httpx2
import pytest

from tests.agent.driver import user
from tests.agent.recordings import SECOND_ANSWER, check_against_sdk, each_recording, load
from tests.support import Cluster, as_user
from turnkeep.contracts import frames
from turnkeep.testing import Compaction, HttpError, Reply, ScriptedModel, Text, Thinking, ToolCall

QUOTE = ToolCall("quote", {"symbol": "A"})
CITED = {"type": "char_location", "cited_text": "x"}

# Name: the model's replies, the events between `start` and `done`, and the answer.
GOLDEN = {
    "plain": (["Hi there"], "step text text usage", "Hi there"),
    "one-tool": ([QUOTE, "1.5"], "step tool_call usage tool_result step text usage", "1.5"),
    "several-tools": (
        [[Thinking("Hm"), "Both", QUOTE, QUOTE], QUOTE, "Same"],
        "step thinking text tool_call tool_call usage tool_result tool_result "
        "step tool_call usage tool_result step text text usage",
        "Both\n\nSame",
    ),
    "compaction": (
        [Reply(Compaction(), stop_reason="compaction"), "On"],
        "step compaction usage step text usage",
        "On",
    ),
    "citation": ([["😀", Text("so", citations=[CITED])]], "step text text citation usage", "😀so"),
    "ui": ([Text("See\n``", "`ui-card\n{symbol: 'A'}\n```\n", "ok")], "step text ui text usage", "See\nok"),
    "approval": (
        [ToolCall("order", {"symbol": "A"}), "Bought"],
        "step tool_call usage approval data tool_result step text usage",
        "Bought",
    ),
}


class Gateways:
    def __init__(self):
        self.urls = {}
        self.replies = []

    def next_reply(self, request):
        return self.replies.pop(0)

    def turn(self, path, run_id, replies):
        """Approves whatever is asked. Returns the stream's frames as bytes, and the run as its status route has it."""
        self.replies = list(replies)
        body, received, run = {"messages": [user("Hi")], "run_id": run_id}, b"", f"/api/claude/runs/{run_id}"
        with httpx2.Client(base_url=self.urls[path], headers=as_user(path), timeout=60, trust_env=False) as client:
            with client.stream("POST", "/api/claude", json=body) as response:
                assert response.headers.get("x-dispatch-path") == path, response.read()
                approved = set()
                for chunk in response.iter_bytes():
                    received += chunk
                    for frame in frames.decode(without_comments(received)):
                        if frame.event == "approval" and frame.id not in approved:
                            approved.add(frame.id)
                            answer = client.post(f"{run}/approvals/{frame.data['id']}", json={"approved": True})
                            answer.raise_for_status()
            return without_comments(received), client.get(run).json()


def without_comments(received):
    return b"".join(part + b"\n\n" for part in received.split(b"\n\n")[:-1] if part.startswith(b"id:"))


@pytest.fixture(scope="module")
def gateways(tmp_path_factory, redis_url, temporal_address):
    gateways = Gateways()
    env = {"REDIS_URL": redis_url, "TEMPORAL_ADDRESS": temporal_address, "TURNKEEP_DEPLOYMENT": f"t{uuid.uuid4().hex}"}
    with (
        ScriptedModel(gateways.next_reply) as model,
        Cluster(tmp_path_factory.mktemp("golden"), env | model.environment, app="tests.agent.golden_app:app") as fleet,
    ):
        # With slices of 0 the workflow path also reads its journal back between any two model calls.
        workflow = fleet.serve(env={"TURNKEEP_SLICE_SECONDS": "0"}, wait=False)
        inline = fleet.serve(worker=False, env={"WORKFLOW_DISPATCH_CHAT": "off"}, wait=False)
        gateways.urls = {"workflow": workflow.wait_ready().url, "inline": inline.wait_ready().url}
        yield gateways


def on_both_paths(gateways, run_id, replies):
    workflow, _ = gateways.turn("workflow", run_id, replies)
    inline, run = gateways.turn("inline", run_id, replies)
    assert workflow == inline
    assert run["status"] == "completed"
    return list(frames.decode(inline)), run


@pytest.mark.parametrize("name", GOLDEN)
def test_both_paths_send_the_golden_transcript(gateways, name):
    replies, events, answer = GOLDEN[name]
    sent, run = on_both_paths(gateways, name, replies)
    assert [frame.event for frame in sent] == ["start", *events.split(), "done"]
    assert frames.answer_text(sent) == run["text"] == answer


@each_recording
def test_the_gateway_reads_a_recording_as_the_sdk_does(gateways, path):
    recording = load(path)
    sent, run = on_both_paths(gateways, uuid.uuid4().hex, [recording, SECOND_ANSWER])
    check_against_sdk(recording, frames.answer_text(sent), run["messages"])


def test_both_paths_fall_back_to_bedrock_alike(gateways):
    # Last in this file, because the gateways then pass over the first model for a while.
    sent, _ = on_both_paths(gateways, "fallback", [HttpError(529), "Still"])
    assert [frame.event for frame in sent] == ["start", "step", "model_change", "text", "usage", "done"]
    assert sent[2].data == {"model": "claude-sonnet-5-6", "provider": "bedrock", "reason": "overloaded"}
