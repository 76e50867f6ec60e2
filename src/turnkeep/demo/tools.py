"""The demo's tools. Every figure is made up."""

from typing import Annotated, Literal

from pydantic import Field

from turnkeep import ToolContext, tool
from turnkeep.contracts.jsonio import Json

Symbol = Literal["AAPL", "MSFT", "NVDA", "TSLA", "VTI"]

PRICES = {"AAPL": 231.40, "MSFT": 468.15, "NVDA": 142.80, "TSLA": 251.05, "VTI": 298.60}
CHANGE_PERCENT = {"AAPL": 0.8, "MSFT": -0.3, "NVDA": 4.2, "TSLA": -5.1, "VTI": 0.4}
SHARES_HELD = {"AAPL": 40, "NVDA": 120, "VTI": 85}


@tool(repeatable=True, show=True)
async def get_portfolio() -> Json:
    """The user's holdings, and what they are worth in dollars."""
    values = {symbol: round(shares * PRICES[symbol], 2) for symbol, shares in SHARES_HELD.items()}
    holdings = [{"symbol": symbol, "shares": SHARES_HELD[symbol], "value": value} for symbol, value in values.items()]
    return {"holdings": holdings, "total": round(sum(values.values()), 2)}


@tool(repeatable=True, show=True)
async def get_quote(symbol: Symbol) -> Json:
    """Latest price of a stock in dollars, and its move today.

    Args:
        symbol: The ticker.
    """
    return {"symbol": symbol, "price": PRICES[symbol], "change_percent": CHANGE_PERCENT[symbol]}


@tool(needs_approval=True, show=True)
async def place_order(ctx: ToolContext, symbol: Symbol, shares: Annotated[int, Field(gt=0, le=10_000)]) -> Json:
    """Buy shares at the market. The order is pretend, and changes no holding.

    Args:
        symbol: The ticker.
        shares: How many to buy.
    """
    # A real broker would get this key, and so never fill one order twice.
    return {"order": ctx.idempotency_key, "symbol": symbol, "shares": shares, "cost": round(shares * PRICES[symbol], 2)}
