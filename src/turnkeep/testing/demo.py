"""What the stand-in says when it has no script. It matches words, and understands nothing."""

import json
import re

from turnkeep.contracts.jsonio import Json
from turnkeep.testing.examples import Examples
from turnkeep.testing.script import Part, Reply, Thinking, ToolCall
from turnkeep.testing.seen import SeenRequest, as_blocks

_SECONDS_PER_WORD = 0.03
_WHO = "I am a stand-in model, not Claude."
_ADVICE = "Set `ANTHROPIC_API_KEY` and start again for real answers."
_COMMON_WORDS = {"the", "and", "for", "what", "how", "get", "thi", "that", "with", "are", "you", "can", "from"}


def demo_reply(request: SeenRequest) -> Reply:
    words = request.user_text[:2000]
    output_schema = _output_schema(request)
    tools = [tool for tool in request.body.get("tools", ()) if "input_schema" in tool]
    parts: list[Part] = [Thinking("A stand-in does not think. This is where Claude would.")]
    if request.body.get("thinking", {}).get("type", "disabled") == "disabled":
        parts.clear()

    if tools and not request.tool_results:
        tool = max(tools, key=lambda tool: _relevance(tool, words))
        if not output_schema:
            parts.append(f"{_WHO} I will try the `{tool['name']}` tool.")
        parts.append(ToolCall(tool["name"], Examples(tool["input_schema"], words, _WHO).make()))
    elif output_schema:
        parts.append(json.dumps(Examples(output_schema, words, f"{_WHO} This result is made up.").make()))
    else:
        reports = [_report(result) for result in request.tool_results]
        opening = reports or [f"{_WHO} You wrote: “{' '.join(words.split())[:200]}”"]
        parts.append("\n\n".join([*opening, *_components(request, words), _ADVICE]))
    return Reply(*parts, delay=_SECONDS_PER_WORD)


def _output_schema(request: SeenRequest) -> Json | None:
    schema: Json | None = request.body.get("output_config", {}).get("format", {}).get("schema")
    asked = re.search(r"fits this schema: (\{.*\})$", request.system)
    return schema or (json.loads(asked[1]) if asked else None)


def _stems(text: str) -> set[str]:
    return {word.rstrip("s") for word in re.findall(r"[a-z]{3,}", text.lower())} - _COMMON_WORDS


def _relevance(tool: Json, words: str) -> int:
    said = _stems(words)
    return 2 * len(said & _stems(tool["name"])) + len(said & _stems(tool.get("description", "")))


def _report(result: Json) -> str:
    text = " ".join(block.get("text", f"[{block['type']}]") for block in as_blocks(result.get("content")))
    heading = "The tool did not succeed:" if result.get("is_error") else "The tool returned:"
    return f"{heading}\n\n```\n{text[:600].replace('```', '')}\n```"


def _components(request: SeenRequest, words: str) -> list[str]:
    """A made-up example of each UI component that the user names."""
    return [
        f"```ui-{name}\n{json.dumps(Examples(json.loads(schema), words, _WHO).make())}\n```"
        for name, schema in re.findall(r"^- ui-([\w-]+): (\{.*\})$", request.system, re.MULTILINE)
        if _stems(name) & _stems(words)
    ]
