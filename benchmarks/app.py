"""The app under measurement."""

from turnkeep import Agent, App, tool


@tool
async def look_up() -> str:
    """Look something up."""
    return "A line of what was found. " * 8


app = App(chat=Agent("Be brief.", tools=[look_up]), radar=Agent("Check the radar."))
