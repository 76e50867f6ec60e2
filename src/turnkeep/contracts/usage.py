"""Token counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0

    @classmethod
    def from_json(cls, counts: Mapping[str, Any]) -> Self:
        return cls(*(counts.get(name) or 0 for name in cls.__match_args__))

    def to_json(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self.__match_args__}

    @property
    def total(self) -> int:
        return sum(self.to_json().values())

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__match_args__))
