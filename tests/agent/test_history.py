import copy

from tests.agent.driver import staged, user
from turnkeep.agent import Agent, tool, with_turn_note, without_turn_note
from turnkeep.testing import Thinking, ToolCall, run_turn


class Conversation:
    def __init__(self, stage):
        self.stage, self.messages, self.bindings = stage, [], []

    async def say(self, agent, context=None):
        """Returns the number of thinking blocks in the last request."""
        self.messages = with_turn_note(agent, [*self.messages, user("Hi")], context or {})
        run = self.stage.run(agent, self.messages, bindings=self.bindings, run_id=f"run-{len(self.messages)}")
        outcome = await run.finish()
        assert outcome.status == "completed"
        self.bindings.append((len(self.messages), outcome.transcript.binding))
        self.messages += outcome.transcript.messages
        return str(self.stage.requests[-1].messages).count("'signature'")


def thinks(request):
    return [Thinking("Hm"), "Hello"]


async def test_a_conversation_survives_deploys_with_no_rejected_request():
    a, b = Agent("A"), Agent("B")
    async with staged(thinks) as stage:
        talk = Conversation(stage)
        assert [await talk.say(agent) for agent in (a, a, b, b, a, a, a)] == [0, 1, 0, 1, 0, 1, 2]
    assert len(stage.requests) == 7


async def test_a_bad_signature_costs_one_rejected_request_in_all():
    agent = Agent("A")
    async with staged(thinks) as stage:
        talk = Conversation(stage)
        await talk.say(agent)
        talk.messages[0] = user("Edited")
        assert [await talk.say(agent) for _ in range(3)] == [0, 1, 2]
    assert sum(bool(request.rejection) for request in stage.requests) == 1


async def test_a_turn_note_keeps_the_prefix_and_can_be_hidden():
    agent = Agent("A", turn_note=lambda context: f"It is {context['time']}.")
    async with staged(thinks) as stage:
        talk = Conversation(stage)
        assert [await talk.say(agent, {"time": time}) for time in ("noon", "one")] == [0, 1]
    assert [request.user_text for request in stage.requests] == ["Hi\nIt is noon.", "Hi\nIt is one."]
    assert stage.requests[0].body["system"] == stage.requests[1].body["system"]
    assert without_turn_note(talk.messages[0]) == user("Hi")


def test_context_is_not_shown_to_the_model_by_default():
    assert "private" not in str(run_turn(Agent(), "Hi", ["ok"], context={"note": "private"}).requests[0].body)


def test_tool_calls_in_incoming_history_are_answered_and_never_run():
    ran = []
    erase = tool(name="erase")(lambda: ran.append(1))
    calls = [{"type": "tool_use", "id": name, "name": "erase", "input": {}} for name in ("a", "b")]
    history = [
        user("Hi"),
        {"role": "assistant", "content": ""},
        {"role": "assistant", "content": [{"type": "text", "text": ""}, *calls]},
        user([{"type": "tool_result", "tool_use_id": "a", "content": "fine"}]),
        user("Go on"),
    ]
    before = copy.deepcopy(history)
    assert run_turn(Agent(tools=[erase]), history, ["ok"]).text == "ok"
    assert (ran, history) == ([], before)


def test_attachments_pass_through_and_breakpoints_stay_within_the_limit():
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "x"}}
    marked = {**document, "cache_control": {"type": "ephemeral"}}
    request = run_turn(Agent("A"), [user([marked] * 5)], ["ok"]).requests[0]
    assert request.messages == [user([document] * 5)]
    assert "cache_control" in request.body and "cache_control" in request.body["system"][0]
    assert run_turn(Agent(cache=False), [user([marked])], ["ok"]).requests[0].messages == [user([marked])]


def test_blank_text_from_the_model_does_not_go_back_to_it():
    ping = tool(name="ping")(lambda: "pong")
    assert run_turn(Agent(tools=[ping]), "Hi", [["", "\n\n", ToolCall("ping")], "ok"]).status == "completed"
