"""Tells another SDK's server object from anything else, without importing an SDK."""

from typing import Any, Protocol

FASTMCP, MCPSERVER, OLD_FASTMCP, LOW_LEVEL = CLASSES = (
    "fastmcp.server.server.FastMCP",
    "mcp.server.mcpserver.server.MCPServer",
    "mcp.server.fastmcp.server.FastMCP",
    "mcp.server.lowlevel.server.Server",
)
APP_BUILDERS = ("streamable_http_app", "sse_app", "http_app")
HTTP_RUNNERS = ("run_streamable_http_async", "run_sse_async", "run_http_async")


class ForeignServer(Protocol):
    """A server object of the official SDK or of FastMCP."""

    @property
    def instructions(self) -> str | None: ...

    def run(self, *args: Any, **options: Any) -> Any: ...


def foreign_class(value: object) -> str | None:
    """Which of `CLASSES` this is an instance of."""
    names = {f"{base.__module__}.{base.__qualname__}" for base in type.mro(type(value))}
    return next((name for name in CLASSES if name in names), None)


def as_server(value: Any) -> Any:
    """The `Server` that stands for another SDK's server object. Anything else is returned as it is."""
    if foreign_class(value) is None:
        return value
    from .server import adopt

    return adopt(value)


def low_level(server: Any) -> Any:
    """The low-level server inside a high-level one, or the server itself."""
    return getattr(server, "_lowlevel_server", None) or getattr(server, "_mcp_server", server)
