"""The app that the clients are tested against."""

from pydantic import BaseModel

from turnkeep import Agent, App, ToolContext, tool


class Price(BaseModel):
    item: str
    euros: float


@tool(repeatable=True, show=True)
async def look_up(ctx: ToolContext, item: str) -> dict:
    """An item's price."""
    ctx.emit("progress", {"item": item})
    return {"euros": 3}


@tool
async def check_credit(account: str) -> str:
    """Neither its input nor its output is for the client."""
    return "secret-limit"


@tool(needs_approval=True, show=True)
async def buy(item: str) -> str:
    """Buy an item."""
    return f"bought {item}"


app = App(chat=Agent(system="Keep shop.", tools=[look_up, check_credit, buy], components=[Price], thinking=True))
