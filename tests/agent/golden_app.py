"""The app behind the golden transcripts."""

from pydantic import BaseModel

from turnkeep import Agent, App, ToolContext, tool


class Card(BaseModel):
    symbol: str


@tool(repeatable=True, show=True)
async def quote(symbol: str) -> float:
    return 1.5


@tool(needs_approval=True)
def order(ctx: ToolContext, symbol: str) -> str:
    ctx.emit("stage", "placing")
    return "placed"


app = App(
    chat=Agent(
        "Be brief.",
        tools=[quote, order],
        components=[Card],
        model=["claude-sonnet-5-6", "bedrock:claude-sonnet-5-6"],
        max_retries=0,
        compaction=True,
    )
)
