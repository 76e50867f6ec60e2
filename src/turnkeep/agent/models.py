"""Which model to call, and what the loop needs from whoever can call it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Protocol, get_args

from turnkeep.agent.faults import Outages
from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.jsonio import Json

Provider = Literal["anthropic", "bedrock"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]

_OWN_PARAMS = {
    "model": "model=",
    "system": "system=",
    "tools": "tools= or server_tools=",
    "betas": "betas=",
    "messages": "the request's messages",
    "stream": "nothing: every call streams",
}


def check_params(params: Mapping[str, Any]) -> None:
    for name in params.keys() & _OWN_PARAMS.keys():
        raise SetupError(f"params cannot set {name!r}. Use {_OWN_PARAMS[name]}.")


def check_effort(effort: str | None) -> None:
    if effort is not None and effort not in get_args(Effort):
        raise SetupError(f"Unknown effort {effort!r}. Use one of: {', '.join(get_args(Effort))}.")


@dataclass(frozen=True)
class Model:
    """One link of a fallback chain. What it sets overrides the agent's own, for this model only."""

    name: str
    provider: Provider = "anthropic"
    _: KW_ONLY
    region: str | None = None
    effort: Effort | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    betas: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise SetupError('A model needs a name, such as "claude-sonnet-5-6".')
        if self.provider not in get_args(Provider):
            raise SetupError(f'Unknown provider {self.provider!r}. Use "anthropic" or "bedrock".')
        check_effort(self.effort)
        check_params(self.params)

    @classmethod
    def of(cls, model: "str | Model") -> "Model":
        """Read `"claude-…"`, `"bedrock:claude-…"` or one of Bedrock's own ids."""
        if isinstance(model, Model):
            return model
        if not isinstance(model, str):
            raise SetupError(f"{model!r} is not a model. Give its name, or a Model(...).")
        name = model.strip().removeprefix("anthropic:")
        if name.startswith(("bedrock:", "arn:")) or "anthropic." in name:
            return cls(name.removeprefix("bedrock:"), "bedrock")
        return cls(name)

    @property
    def key(self) -> str:
        return f"{self.provider}/{self.region or ''}/{self.name}"


@dataclass(frozen=True, slots=True)
class Request:
    """A Messages request that names no model yet."""

    body: Json
    betas: Sequence[str] = ()


Receiver = Callable[[list[Json]], None]
"""Takes the stream events of one network chunk."""


class Models(Protocol):
    @property
    def outages(self) -> Outages:
        """What this process has lately seen fail."""

    async def stream(self, model: Model, request: Request, receive: Receiver) -> None:
        """Make one call, with no retry. Raises `Fault`. Cancelling it closes the connection."""
