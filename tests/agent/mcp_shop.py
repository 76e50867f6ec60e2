"""An MCP server on stdio."""

import os

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    server.run()
