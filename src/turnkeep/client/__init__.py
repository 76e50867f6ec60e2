"""An async client for a Turnkeep gateway."""

from turnkeep.client.api import Client
from turnkeep.client.connection import ApiError, Token, Unreachable
from turnkeep.client.turn import Turn
from turnkeep.contracts.frames import Frame

__all__ = ["ApiError", "Client", "Frame", "Token", "Turn", "Unreachable"]
