from contextlib import asynccontextmanager

import pytest

from tests.chat.app import TOOLS, new_app
from tests.support import async_wait_until, user_token
from tests.support.chat import ChatClient
from turnkeep import Agent, App, Reject, TurnPlan
from turnkeep.bootstrap.loading import load_app
from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.telemetry import Completed
from turnkeep.testing import ToolCall


async def test_before_turn_chooses_the_agent_and_freezes_the_context(serve_on_path, model):
    @asynccontextmanager
    async def lifespan(app):
        yield "pool"

    pro, asked = Agent("Pro.", tools=TOOLS), []
    app = new_app(agents={"pro": pro}, lifespan=lifespan)

    @app.before_turn
    def plan(request):
        asked.append(request)
        return TurnPlan(agent=pro, context={"plan": request.claims["plan"], "page": request.context["page"]})

    chat = (await serve_on_path(app)).acting_as(headers={"Authorization": f"Bearer {user_token('ada', plan='pro')}"})
    model.on("who", ToolCall("whoami"), "You")
    for _ in range(2):
        stream = await chat.turn("who", run_id="r", context={"page": 1, "plan": "forged"})
    seen = {"user": "ada", "context": {"plan": "pro", "page": 1}, "resources": "pool"}
    assert stream.data("tool_result")[0]["output"] == seen and model.requests[0].system == "Pro."
    assert len(asked) == 1, "a repeated request only attaches"


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(Reject("No credit.", status=402), 402, "No credit."), (KeyError("internals"), 500, "could not prepare")],
)
async def test_a_turn_that_before_turn_stops_is_never_claimed(serve, model, error, status, message):
    app = new_app()

    @app.before_turn
    async def refuse(request):
        raise error

    chat = await serve(app, worker=False)
    refused = await chat.start("hi", run_id="r")
    assert refused.status == status and message in refused.error["message"] and "internals" not in str(refused.error)
    assert (await chat.resume("r")).status == 404 and not model.requests


async def test_after_turn_gets_the_whole_record_and_is_retried(serve_on_path, model, path):
    app, records = new_app(), []

    @app.after_turn
    async def log(record):
        records.append(record)
        if len(records) == 1:
            raise ConnectionError

    chat = await serve_on_path(app)
    model.on("price", ToolCall("quote", {"symbol": "A"}), "1.5")
    await chat.turn("price", conversation_id="c", context={"a": 1})
    await async_wait_until(lambda: len(records) == 2)
    record = records[1]
    assert record == records[0] and len(chat.service.emitted(Completed)) == 1
    assert (record.dispatch_path, record.status, record.text, record.context) == (path, "completed", "1.5", {"a": 1})
    assert (record.prompt["content"], len(record.messages), record.usage.output_tokens) == ("price", 3, 10)


async def test_after_turn_survives_the_death_of_its_process(fleet, http, ledger):
    fleet.env["CHAT_LOG"] = ledger.folder
    first = fleet.serve()
    await ChatClient(http, first.url).turn("hi")
    await async_wait_until(lambda: ledger.lines)
    first.kill()
    fleet.serve()
    await async_wait_until(lambda: ledger.lines == ["completed", "completed"])


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: load_app("nowhere:app"), "no module 'nowhere'"),
        (lambda: load_app("tests.chat.app:application"), "Did you mean tests.chat.app:app"),
        (lambda: load_app("a b"), "module:attribute"),
        (lambda: App(chat="Be brief."), "needs an Agent"),
        (lambda: App().job("claude", agent=Agent()), "reserved"),
    ],
)
def test_mistakes_in_an_app_are_named_with_the_fix(mistake, fix):
    with pytest.raises(SetupError, match=fix):
        mistake()


def test_an_app_can_be_named_by_its_file():
    assert load_app("./tests/chat/app.py") is load_app("tests.chat.app:app")
