"""An agent: a prompt, tools, models and limits."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from turnkeep.agent.components import Components
from turnkeep.agent.mcp_servers import McpServer
from turnkeep.agent.models import Effort, Model, check_effort, check_params
from turnkeep.agent.tools import Tool
from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.jsonio import Json, dumps

DEFAULT_MODEL = "claude-sonnet-5-6"


@dataclass(frozen=True, slots=True)
class Prompt:
    """What thinking signatures cover besides the messages. A run keeps the one that it began with."""

    system: str
    tools: list[Json]
    binding: str


class Agent:
    """What the model is told, what it may do, and which models answer.

    Args:
        model: A name or a `Model`, or a list of them in the order in which to fall back.
        components: Pydantic models that the answer may show as `ui` frames.
        mcp_servers: Servers whose tools are added at start-up.
        server_tools: Definitions of tools that Anthropic runs, such as web search.
        thinking: True for adaptive thinking with summaries, or the API's own object. Unset leaves the model's default.
        compaction: True, or the input tokens at which the API summarises the conversation.
        cache: Prompt caching. When it is off, cache breakpoints in messages are left as they came.
        turn_note: Makes a note for the model from the turn's context, which it otherwise never sees.
        max_tokens: Output tokens of one model call.
        max_steps: Model calls in one turn.
        token_budget: No further model call begins once a turn has used this many tokens.
        max_retries: Retries of a broken call, on each model of the chain. Unset, it follows TURNKEEP_MAX_ATTEMPTS.
        params: More fields for the Messages request.
    """

    def __init__(
        self,
        system: str = "",
        *,
        tools: Sequence[Tool] = (),
        model: str | Model | Sequence[str | Model] = DEFAULT_MODEL,
        components: Sequence[type[BaseModel]] | Mapping[str, type[BaseModel]] = (),
        mcp_servers: Sequence[McpServer | str] = (),
        server_tools: Sequence[Json] = (),
        thinking: bool | Json | None = None,
        effort: Effort | None = None,
        fast: bool = False,
        compaction: bool | int = False,
        cache: bool = True,
        turn_note: Callable[[Json], str | None] | None = None,
        max_tokens: int = 16_000,
        max_steps: int = 128,
        token_budget: int | None = None,
        max_retries: int | None = None,
        max_tool_result_chars: int = 100_000,
        params: Mapping[str, Any] | None = None,
        betas: Sequence[str] = (),
    ) -> None:
        if not isinstance(system, str):
            raise SetupError("system must be a string. For what changes with each turn, use turn_note=.")
        lists = {"tools": tools, "mcp_servers": mcp_servers, "server_tools": server_tools, "betas": betas}
        for name, value in lists.items():
            if isinstance(value, str) or not isinstance(value, Sequence):
                raise SetupError(f"{name} must be a list: {name}=[...].")
        self.system = system
        self.chain = tuple(map(Model.of, [model] if isinstance(model, str | Model) else model))
        self.components = Components(components)
        self.mcp_servers = tuple(each if isinstance(each, McpServer) else McpServer(each) for each in mcp_servers)
        self.server_tools = tuple(server_tools)
        self.thinking = thinking
        self.effort = effort
        self.fast = fast
        self.compaction = compaction
        self.cache = cache
        self.turn_note = turn_note
        self.max_tokens = max_tokens
        self.max_steps = max_steps
        self.token_budget = token_budget
        self.max_retries = max_retries
        self.max_tool_result_chars = max_tool_result_chars
        self.params = dict(params or {})
        self.betas = tuple(betas)
        self._own_tools = tuple(tools)
        self._check()
        self.gather_tools()

    def gather_tools(self) -> None:
        """Settle the tools and the prompt: the agent's own tools, and those that its MCP servers have listed."""
        self.tools: Sequence[Tool] = (*self._own_tools, *(each for mcp in self.mcp_servers for each in mcp.tools))
        definitions = [*(each.definition for each in self.tools), *self.server_tools]
        for name, count in Counter(each["name"] for each in definitions if "name" in each).items():
            if count > 1:
                raise SetupError(
                    f"Two tools are named {name!r}. Rename one with @tool(name=...) or McpServer(prefix=...)."
                )
        self.tools_by_name = {each.name: each for each in self.tools}
        system = "\n\n".join(part for part in (self.system, self.components.instructions()) if part.strip())
        self.prompt = Prompt(system, definitions, hashlib.sha256(dumps([system, definitions])).hexdigest()[:16])

    def _check(self) -> None:
        for each in self._own_tools:
            if isinstance(each, dict):
                raise SetupError("tools= takes @tool functions. A tool that Anthropic runs goes in server_tools=.")
            if not isinstance(each, Tool):
                raise SetupError(f"{getattr(each, '__name__', each)!r} is not a tool. Put @tool above its definition.")
        if not all(isinstance(each, dict) and "type" in each for each in self.server_tools):
            raise SetupError('Each of server_tools is a dict with a "type". Your own functions go in tools=.')
        if not self.chain:
            raise SetupError(f'The list of models is empty. Name one, such as "{DEFAULT_MODEL}".')
        limits = {"max_tokens": 1, "max_steps": 1, "max_tool_result_chars": 1}
        optional = {"token_budget": 1, "max_retries": 0}
        limits |= {name: least for name, least in optional.items() if getattr(self, name) is not None}
        for name, least in limits.items():
            if not isinstance(getattr(self, name), int) or getattr(self, name) < least:
                raise SetupError(f"{name} must be a whole number, at least {least}.")
        if self.turn_note is not None and not callable(self.turn_note):
            raise SetupError("turn_note must be a function of the context: turn_note=lambda context: ...")
        check_effort(self.effort)
        check_params(self.params)
