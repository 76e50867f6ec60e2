"""A stored conversation as the AI SDK's messages. It shows no more than the streams did."""

import base64
from collections.abc import Iterator, Sequence
from itertools import groupby

from turnkeep.agent import Agent, without_turn_note
from turnkeep.agent.fences import FenceScanner
from turnkeep.agent.history import blocks_of
from turnkeep.contracts.jsonio import Json, loads
from turnkeep.gateway.ai_sdk.encoder import TOOL_FAILED, source_part
from turnkeep.store.messages import StoredMessage


def ui_messages(branch: Sequence[StoredMessage], agents: Sequence[Agent]) -> list[Json]:
    messages = []
    for message_id, group in groupby(branch, key=lambda stored: stored.id if stored.was_sent else stored.run_id):
        stored = list(group)
        if stored[0].was_sent:
            role, parts = stored[0].message["role"], _sent_parts(stored[0])
        else:
            role, parts = "assistant", _answer_parts(stored, agents)
        messages.append({"id": message_id, "role": role, "parts": list(parts)})
    return messages


def _sent_parts(stored: StoredMessage) -> Iterator[Json]:
    for block in blocks_of(without_turn_note(stored.message)):
        named = {"filename": block["title"]} if block.get("title") else {}
        match block:
            case {"type": "text", "text": text}:
                yield {"type": "text", "text": text}
            case {"source": {"type": "url", "url": url}}:
                media_type = "image/jpeg" if block["type"] == "image" else "application/pdf"
                yield {"type": "file", "mediaType": media_type, "url": url, **named}
            case {"source": {"type": encoding, "media_type": media_type, "data": str(data)}}:
                data = data if encoding == "base64" else base64.b64encode(data.encode()).decode()
                yield {"type": "file", "mediaType": media_type, "url": f"data:{media_type};base64,{data}", **named}


def _answer_parts(answer: list[StoredMessage], agents: Sequence[Agent]) -> Iterator[Json]:
    tools = [tool for agent in agents for tool in agent.tools]
    shown = {tool.name for tool in tools} - {tool.name for tool in tools if not tool.show}
    results = {block.get("tool_use_id"): block for stored in answer for block in blocks_of(stored.message)}
    for stored in answer:
        if stored.message["role"] != "assistant":
            continue
        yield {"type": "step-start"}
        for kind, group in groupby(blocks_of(stored.message), key=lambda block: block["type"]):
            blocks = list(group)
            if kind == "text":
                yield from _text_parts("".join(block["text"] for block in blocks), agents)
                sources = [source_part(each) for block in blocks for each in block.get("citations") or ()]
                yield from {source["sourceId"]: source for source in sources}.values()
            elif kind == "thinking" and (text := "".join(block["thinking"] for block in blocks)):
                yield {"type": "reasoning", "text": text, "state": "done"}
            elif kind.endswith("tool_use"):
                for call in blocks:
                    yield _tool_part(call, results.get(call["id"]), show=kind == "tool_use" and call["name"] in shown)


def _text_parts(text: str, agents: Sequence[Agent]) -> Iterator[Json]:
    scanner, components = FenceScanner(), [agent.components for agent in agents if agent.components]
    for item in [*scanner.feed(text), *scanner.finish()] if components else [text]:
        if not isinstance(item, str):
            tries = [each.render(item.name, item.body, closed=item.closed) for each in components]
            if ui := next((each for each in tries if not isinstance(each, str)), None):
                yield {"type": "data-ui", "data": ui}
                continue
            item = str(tries[0])
        if item:
            yield {"type": "text", "text": item, "state": "done"}


def _tool_part(call: Json, result: Json | None, *, show: bool) -> Json:
    part = {"type": f"tool-{call['name']}", "toolCallId": call["id"], "providerExecuted": True}
    part["input"] = call["input"] if show else {}
    if result is None or result.get("is_error"):
        return part | {"state": "output-error", "errorText": TOOL_FAILED}
    return part | {"state": "output-available", "output": _output(result["content"]) if show else None}


def _output(content: object) -> object:
    """The model is given a tool's value as JSON text."""
    try:
        return loads(content) if isinstance(content, str) else content
    except ValueError:
        return content
