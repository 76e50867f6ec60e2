"""Which path a request takes: the chain of layers, and the override key that operators turn."""

from turnkeep.flags.resolver import Resolver

__all__ = ["Resolver"]
