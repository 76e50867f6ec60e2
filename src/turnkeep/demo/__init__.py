"""A small portfolio assistant over sample data. It runs when a command is given no APP."""

from pydantic import BaseModel

from turnkeep import Agent, App
from turnkeep.demo.tools import get_portfolio, get_quote, place_order


class Quote(BaseModel):
    """A card with one ticker's price."""

    symbol: str
    price: float
    change_percent: float


app = App(
    chat=Agent(
        system=(
            "You help one person understand their stock portfolio. Use the tools for every figure, and answer briefly. "
            "Prices and holdings are sample data, and orders are pretend. Say so if it matters."
        ),
        tools=[get_portfolio, get_quote, place_order],
        components=[Quote],
        thinking=True,
    ),
    radar=Agent(
        system="You check one standing alert about a stock portfolio. Look the figures up, then judge if it is met.",
        tools=[get_portfolio, get_quote],
    ),
)
