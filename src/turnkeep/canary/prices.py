"""What a run costs, at the operator's prices."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from turnkeep.contracts.telemetry import Completed


@dataclass(frozen=True, slots=True)
class ModelPrice:
    """Dollars for a million tokens. Cache prices default to 0.1 and 1.25 times the input price."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


@dataclass(frozen=True, slots=True)
class Prices:
    models: Mapping[str, ModelPrice] = field(default_factory=dict)
    """By model name, with `*` for any other."""
    million_actions: float = 0
    gigabyte_written: float = 0

    def of(self, run: Completed) -> dict[str, float] | None:
        """Dollars by part. None when the run's model has no price, because the rest alone would mislead."""
        price = self.models.get(run.model or "") or self.models.get("*")
        if price is None:
            return None
        read = 0.1 * price.input if price.cache_read is None else price.cache_read
        write = 1.25 * price.input if price.cache_write is None else price.cache_write
        tokens = (
            run.usage.input_tokens * price.input
            + run.usage.output_tokens * price.output
            + run.usage.cache_read_input_tokens * read
            + run.usage.cache_creation_input_tokens * write
        )
        return {
            "model": tokens / 1e6,
            "temporal": run.temporal_actions * self.million_actions / 1e6,
            "storage": run.bytes_written * self.gigabyte_written / 1e9,
        }
