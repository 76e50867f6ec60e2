import asyncio
import subprocess
import sys

import pytest

from tests.agent.driver import Run, staged, user
from turnkeep.agent import Agent, Model
from turnkeep.providers import clients, open_models
from turnkeep.providers.decoding import EventStreamDecoder, SseDecoder
from turnkeep.testing import ScriptedModel, run_turn
from turnkeep.testing.wire import encode_event

SEARCH = {"type": "web_search_20250305", "name": "web_search"}
EVENTS = [{"type": "ping"}, {"type": "x", "text": "😀\u2028\ndata: y"}, {"type": "message_stop"}]


def request_to(model, messages="Hi"):
    agent = Agent(
        "Be brief.",
        model=model,
        thinking=True,
        effort="xhigh",
        fast=True,
        compaction=True,
        server_tools=[SEARCH],
        params={"stop_sequences": ["END"], "inference_geo": "us"},
        betas=["shiny-2030-01-01"],
    )
    return run_turn(agent, messages, ["ok"]).requests[0]


def test_anthropic_gets_every_feature():
    request = request_to("claude-opus-5-5")
    assert request.headers["anthropic-beta"] == "shiny-2030-01-01,compact-2026-01-12,fast-mode-2026-02-01"
    wanted = {"speed": "fast", "tools": [SEARCH], "output_config": {"effort": "xhigh"}, "stop_sequences": ["END"]}
    assert {name: request.body[name] for name in wanted} == wanted
    assert request.body["thinking"]["type"] == "adaptive"


def test_bedrock_gets_its_own_id_and_only_what_it_has():
    history = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
        {"type": "text", "text": "Found", "citations": [{"type": "web_search_result_location"}]},
    ]
    model = Model("claude-opus-5-5", "bedrock", effort="low")
    request = request_to(model, [user("Hi"), {"role": "assistant", "content": history}, user("More")])
    assert request.model == "global.anthropic.claude-opus-5-5"
    assert request.body["anthropic_beta"] == ["shiny-2030-01-01", "compact-2026-01-12"]
    assert request.body["output_config"] == {"effort": "low"}
    assert not {"speed", "tools", "inference_geo"} & request.body.keys()
    assert request.messages[1]["content"] == [{"type": "text", "text": "Found"}]


def test_an_older_model_on_bedrock_gets_the_older_dialect():
    request = request_to("eu.anthropic.claude-sonnet-4-6")
    assert (request.provider, request.model) == ("bedrock", "eu.anthropic.claude-sonnet-4-6")
    assert request.body["output_config"] == {"effort": "high"}
    assert request.messages[-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}


def test_a_model_is_spared_what_it_lacks():
    assert not {"speed", "thinking", "output_config", "context_management"} & request_to("claude-haiku-4-5").body.keys()


async def test_bedrock_requests_are_signed_with_aws_keys():
    with ScriptedModel(["ok"]) as model:
        keys = {"base_url": model.url, "aws_region": "us-east-1", "aws_access_key": "AKID", "aws_secret_key": "s"}
        async with open_models(base_url=model.url, bedrock=keys) as models:
            await Run(models, Agent(model=Model("claude-opus-5-5", "bedrock", region="eu-west-1")), "Hi").finish()
    authorization = model.requests[0].headers["authorization"]
    assert authorization.startswith("AWS4-HMAC-SHA256 Credential=AKID/") and "/eu-west-1/bedrock/" in authorization


async def test_the_sdks_own_variables_are_enough(monkeypatch):
    with ScriptedModel(["a", "b"]) as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        async with open_models() as models:
            for name in ("claude-sonnet-5-6", "bedrock:claude-sonnet-5-6"):
                assert (await Run(models, Agent(model=name), "Hi").finish()).status == "completed"


async def test_a_missing_key_fails_the_turn_and_not_start_up():
    async with staged([], api_key=None) as stage:
        assert (await stage.run(Agent()).finish()).failure.code == "model_credentials"


@pytest.mark.parametrize("ending", ["hang", "reset"])
async def test_a_whole_reply_stands_whatever_the_connection_does_next(ending):
    body = b"".join(encode_event(event, "anthropic") for event in EVENTS)

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (len(body), body))
        if ending == "hang":
            await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with open_models(base_url=url, api_key="x") as models:
            assert (await Run(models, Agent(max_retries=0), "Hi").finish()).status == "completed"


@pytest.mark.parametrize(
    ("provider", "decoder", "line_end"),
    [("anthropic", SseDecoder, b"\n"), ("anthropic", SseDecoder, b"\r\n"), ("bedrock", EventStreamDecoder, b"\n")],
)
def test_events_do_not_depend_on_where_chunks_split(provider, decoder, line_end):
    data = b"".join(encode_event(event, provider) for event in EVENTS).replace(b"\n", line_end)
    for size in range(1, len(data) + 1):
        feed = decoder().feed
        assert [event for at in range(0, len(data), size) for event in feed(data[at : at + size])] == EVENTS


def test_the_aws_libraries_are_not_imported_until_bedrock_is_used():
    code = "import sys, turnkeep.providers; assert not {'boto3', 'botocore', 'mcp'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_this_sdk_gives_direct_access_to_the_body(monkeypatch):
    readers, chunks_of = [], clients.chunks_of
    monkeypatch.setattr(clients, "chunks_of", lambda response: readers.append(chunks_of(response)) or readers[-1])
    assert run_turn(Agent(), "Hi", ["ok"]).text == "ok"
    assert type(readers[0]).__module__.startswith("aiohttp")
