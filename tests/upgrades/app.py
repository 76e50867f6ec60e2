"""The app and the model of the recordings. A later release must finish its runs, so only add to them."""

import asyncio
import json
import os

from turnkeep import Agent, App, ToolContext, tool
from turnkeep.testing import HttpError, Text, Thinking, ToolCall

RESULT = {"sendAlert": True, "triggerMet": True, "confidence": 0.9, "summary": "It rose."}
CALLBACK_SECRET = "whsec_" + "c2FtcGxl" * 4

ran = []
"""The tool and the run of each call in this process."""


async def _run(name, ctx, *, slow=False):
    ran.append((name, ctx.run_id))
    ctx.emit("began", name)
    if slow and os.environ.get("SLOW_TOOLS_HANG"):
        await asyncio.Event().wait()
    return "done"


@tool(repeatable=True, show=True)
async def quote(ctx: ToolContext) -> str:
    """Latest price."""
    return await _run("quote", ctx)


@tool(needs_approval=True)
async def order(ctx: ToolContext) -> str:
    """Buy shares."""
    return await _run("order", ctx)


@tool
async def slow_pay(ctx: ToolContext) -> str:
    """Pay slowly."""
    return await _run("slow_pay", ctx, slow=True)


@tool(repeatable=True)
async def slow_read(ctx: ToolContext) -> str:
    """Read slowly."""
    return await _run("slow_read", ctx, slow=True)


TOOLS = [quote, order, slow_pay, slow_read]
app = App(
    chat=Agent("Be brief.", tools=TOOLS, thinking=True), radar=Agent("Check the radar.", tools=[quote, slow_read])
)


def script(interruptions):
    """The user names the tools to call, one a step, and perhaps one of `interruptions` for the answer."""

    def reply(request):
        words = request.user_text.split()
        calls = [word for word in words if word in {each.name for each in TOOLS}]
        made = sum(message["role"] == "assistant" for message in request.messages) if calls else 0
        if "refuse" in words:
            return HttpError(400)
        if made < len(calls):
            return [Thinking("A tool would help."), ToolCall(calls[made], id=f"call_{made}")]
        if "radar" in str(request.body["system"]):
            return json.dumps(RESULT)
        return [Thinking("Easy."), Text("Half ", *(interruptions[w] for w in words if w in interruptions), "and half.")]

    return reply
