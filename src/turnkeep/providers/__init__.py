"""Calls to Claude on Anthropic and on Bedrock, through the official SDK."""

from turnkeep.providers.clients import open_models

__all__ = ["open_models"]
