"""The app under test. Its tools write to a ledger as they begin and end, which outlives their process."""

import asyncio
import json
import os
import time
from contextlib import contextmanager
from pathlib import Path

from turnkeep import Agent, App, ToolContext, tool


@contextmanager
def _traced(ctx, name, call):
    def write(stage):
        line = {"stage": stage, "tool": name, "call": call, "key": ctx.idempotency_key, "at": time.monotonic()}
        with Path(os.environ["CHAOS_LEDGER"]).open("a") as ledger:
            ledger.write(json.dumps(line | {"process": os.environ["CHAOS_PROCESS"]}) + "\n")

    write("began")
    yield
    write("ended")


@tool(repeatable=True)
async def look(ctx: ToolContext, call: str, seconds: float) -> str:
    """Read something."""
    with _traced(ctx, "look", call):
        await asyncio.sleep(seconds)
    return f"did {call}"


@tool
def pay(ctx: ToolContext, call: str, seconds: float) -> str:
    """Move money."""
    with _traced(ctx, "pay", call):
        time.sleep(seconds)
    return f"did {call}"


@tool(needs_approval=True)
async def order(ctx: ToolContext, call: str, seconds: float) -> str:
    """Move money, if the user agrees."""
    with _traced(ctx, "order", call):
        await asyncio.sleep(seconds)
    return f"did {call}"


app = App(chat=Agent("Help.", tools=[look, pay, order]), radar=Agent("Watch.", tools=[look, pay]))
