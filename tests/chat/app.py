"""The app of the chat tests. Its tools leave their traces in files, so that they can be read across processes."""

import asyncio
import os
import time
from pathlib import Path

from turnkeep import Agent, App, ToolContext, tool


class Ledger:
    """Pass `context` with a turn. Its tools write a line as they begin, and slow ones end once `release` is called."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.context = {"ledger": str(folder)}

    @classmethod
    def of(cls, ctx):
        return cls(ctx.context["ledger"])

    @property
    def lines(self):
        path = self.folder / "ledger"
        return path.read_text().split() if path.exists() else []

    @property
    def released(self):
        return (self.folder / "released").exists()

    def write(self, line):
        with (self.folder / "ledger").open("a") as file:
            file.write(f"{line}\n")

    def release(self):
        (self.folder / "released").touch()

    async def wait(self, line):
        self.write(line)
        while not self.released:
            await asyncio.sleep(0.02)
        return line


@tool(repeatable=True, show=True)
async def quote(symbol: str) -> float:
    """Latest price."""
    return 1.5


@tool
async def pay(ctx: ToolContext) -> str:
    """Pay at once."""
    Ledger.of(ctx).write("pay")
    return "secret receipt"


@tool(needs_approval=True)
async def order(ctx: ToolContext, shares: int = 1) -> str:
    """Buy shares."""
    Ledger.of(ctx).write(f"order-{shares}")
    return "bought"


@tool
async def slow_pay(ctx: ToolContext) -> str:
    """Pay slowly."""
    return await Ledger.of(ctx).wait("slow_pay")


@tool(repeatable=True)
async def slow_read(ctx: ToolContext) -> str:
    """Read slowly."""
    return await Ledger.of(ctx).wait("slow_read")


@tool
def blocking_pay(ctx: ToolContext) -> str:
    """Pay slowly, without async."""
    ledger = Ledger.of(ctx)
    ledger.write("blocking_pay")
    while not ledger.released:
        time.sleep(0.02)
    return "paid"


@tool(repeatable=True, show=True)
async def whoami(ctx: ToolContext) -> dict:
    """What the tool can see."""
    return {"user": ctx.user_id, "context": ctx.context, "resources": ctx.resources}


TOOLS = [quote, pay, order, slow_pay, slow_read, blocking_pay, whoami]


def new_app(system="Be brief.", **options):
    return App(chat=Agent(system, tools=TOOLS), **options)


app = new_app(radar=Agent("Check.", tools=[quote]))

if chat_log := os.environ.get("CHAT_LOG"):

    @app.after_turn
    async def log_turn(record):
        await Ledger(chat_log).wait(record.status)
