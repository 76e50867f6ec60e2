"""The prices behind the canary's cost figures."""

from dataclasses import astuple

from pydantic import Field, TypeAdapter, ValidationError, field_validator

from turnkeep.bootstrap.settings.base import SettingsGroup
from turnkeep.canary.prices import ModelPrice, Prices


class CanarySettings(SettingsGroup):
    model_prices: dict[str, ModelPrice] = Field(default_factory=dict)
    """Dollars for a million tokens, as JSON by model, with `*` for any other: `{"*": {"input": 3, "output": 15}}`."""
    price_per_million_actions: float = Field(0, ge=0, allow_inf_nan=False)
    """Dollars for a million Temporal actions."""
    price_per_gb_written: float = Field(0, ge=0, allow_inf_nan=False)
    """Dollars for a gigabyte written to Redis."""

    @field_validator("model_prices", mode="before")
    @classmethod
    def _from_json(cls, typed: object) -> object:
        if not isinstance(typed, str):
            return typed
        try:
            prices = TypeAdapter(dict[str, ModelPrice]).validate_json(typed, extra="forbid")
        except ValidationError:
            example = '{"*": {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}}'
            raise ValueError(f"must be JSON like {example}") from None
        if not all(0 <= (amount or 0) < 10**6 for price in prices.values() for amount in astuple(price)):
            raise ValueError("each price must be from 0 to a million dollars")
        return prices

    def prices(self) -> Prices:
        return Prices(self.model_prices, self.price_per_million_actions, self.price_per_gb_written)
