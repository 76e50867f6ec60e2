"""Tools from MCP servers, through the official client."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from turnkeep.agent.tools import DEFAULT_TIMEOUT_SECONDS, Blocks, OutcomeUnknown, Tool, ToolContext, ToolError
from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.jsonio import Json

if TYPE_CHECKING:
    from mcp import Client

    from turnkeep.agent.definition import Agent

CONNECT_SECONDS = 30


class _Connection:
    """A client in a task of its own, because its cancel scopes must end in the task where they began."""

    def __init__(self, server: Any) -> None:
        self._ready = asyncio.Event()
        self._closing = asyncio.Event()
        self._client: Client | None = None
        self._error: Exception | None = None
        self._task = asyncio.create_task(self._hold(server))

    @property
    def lost(self) -> bool:
        return self._closing.is_set() or self._task.done()

    async def client(self) -> "Client":
        await self._ready.wait()
        if self._client is None:
            raise ConnectionError("no connection to the MCP server") from self._error
        return self._client

    def drop(self) -> None:
        self._closing.set()

    async def close(self) -> None:
        self.drop()
        if not self._ready.is_set():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _hold(self, server: Any) -> None:
        from mcp import Client

        try:
            async with (
                asyncio.timeout(CONNECT_SECONDS) as deadline,
                Client(server() if callable(server) else server) as self._client,
            ):
                deadline.reschedule(None)
                self._ready.set()
                await self._closing.wait()
        except Exception as error:
            self._error = error
        finally:
            self._ready.set()


@dataclass(eq=False)
class McpServer:
    """An MCP server whose tools an agent may call.

    `server` is what `mcp.Client` takes (a URL, `StdioServerParameters`, a server object), or a function that makes a
    transport. `needs_approval`, `repeatable` and `show` are True for all of its tools, or the names of some.
    """

    server: Any = field(repr=False)
    _: KW_ONLY
    only: Collection[str] | None = None
    prefix: str = ""
    needs_approval: bool | Collection[str] = False
    repeatable: bool | Collection[str] = False
    show: bool | Collection[str] = False
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    tools: list[Tool] = field(default_factory=list, init=False)
    _connection: _Connection | None = field(default=None, init=False)

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    async def open(self) -> None:
        if find_spec("mcp") is None:
            raise SetupError('An agent has MCP servers, which need the official client: pip install "turnkeep[mcp]".')
        self._connection = _Connection(self.server)
        try:
            client = await self._connection.client()
            page = await client.list_tools()
            listed = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                listed += page.tools
        except Exception as error:
            raise SetupError("An MCP server did not list its tools. Check its URL or command.") from error
        names = {each.name for each in listed}
        for option in ("only", "needs_approval", "repeatable", "show"):
            # A misspelt name under needs_approval would let the real tool run unapproved.
            if unknown := _chosen(getattr(self, option), names) - names:
                raise SetupError(f"McpServer({option}=...) names {sorted(unknown)}, but it has only {sorted(names)}.")
        wanted = names if self.only is None else _chosen(self.only, names)
        # Sorted, because a change of order would void the prompt cache and thinking signatures.
        self.tools = [self._adopt(each) for each in sorted(listed, key=lambda each: each.name) if each.name in wanted]

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    def _adopt(self, listed: Any) -> Tool:
        # MCP allows dots and slashes in a name, and Anthropic does not.
        name = self.prefix + listed.name.replace(".", "_").replace("/", "_")
        return Tool(
            name=name,
            definition={"name": name, "description": listed.description or "", "input_schema": listed.input_schema},
            function=lambda **arguments: self._call(listed.name, None, arguments),
            parse=dict,
            invoke=partial(self._call, listed.name),
            needs_approval=listed.name in _chosen(self.needs_approval, {listed.name}),
            repeatable=listed.name in _chosen(self.repeatable, {listed.name}),
            show=listed.name in _chosen(self.show, {listed.name}),
            timeout=self.timeout,
        )

    async def _call(self, name: str, _: ToolContext | None, arguments: Json) -> Any:
        from anthropic.lib.tools.mcp import mcp_content
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        if self._connection is None:
            raise ToolError("The tool's server is not connected.")
        if self._connection.lost:
            self._connection = _Connection(self.server)
        connection = self._connection
        client = await connection.client()
        try:
            result = await client.call_tool(name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED:
                raise ToolError(error.message) from error
            connection.drop()
            raise OutcomeUnknown from error
        if result.is_error:
            raise ToolError("\n".join(item.text for item in result.content if item.type == "text"))
        if not result.content:
            return result.structured_content
        return Blocks([dict(mcp_content(item)) for item in result.content])


def _chosen(choice: bool | Collection[str] | None, names: set[str]) -> set[str]:
    if isinstance(choice, str):
        return {choice}
    return names if choice is True else set(choice or ())


@asynccontextmanager
async def open_agents(agents: Iterable["Agent"]) -> AsyncIterator[None]:
    """Connect the agents' MCP servers and add their tools."""
    async with AsyncExitStack() as stack:
        for agent in agents:
            for server in agent.mcp_servers:
                if not server.is_open:
                    stack.push_async_callback(server.close)
                    await server.open()
            agent.gather_tools()
        yield
