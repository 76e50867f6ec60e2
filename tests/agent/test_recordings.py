from tests.agent.recordings import SECOND_ANSWER, check_against_sdk, each_recording, load
from turnkeep.agent import Agent
from turnkeep.testing import run_turn


@each_recording
def test_the_loop_reads_a_recording_as_the_sdk_does(path):
    recording = load(path)
    result = run_turn(Agent(), "?", [recording, SECOND_ANSWER])
    assert result.status == "completed"
    check_against_sdk(recording, result.text, result.messages)
