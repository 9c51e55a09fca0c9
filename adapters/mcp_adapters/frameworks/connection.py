"""What every framework's adapter does with a client: list a model's tools, call one, and word a failure."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeAlias

from mcp_core import (
    CallError,
    CallTimeout,
    ConnectionLost,
    HttpError,
    Limits,
    Misuse,
    PausedCall,
    Progressed,
    RemoteError,
)
from mcp_core.extensions.apps import for_model
from mcp_core.models import CallToolResult, Tool
from mcp_core.text import excerpt, printable
from mcp_core.vendors.parts import Part, parts_of
from mcp_core.wire.codec import Object

from ..aio.client import Client
from ..app.client import Target
from ..group.aio import ClientGroup

log = logging.getLogger("mcp_adapters.frameworks")

Servers: TypeAlias = Client | ClientGroup
Source: TypeAlias = "Target | Servers"
OnProgress: TypeAlias = Callable[[Progressed], Any]

_LIMITS = Limits(call_timeout=300)
"""pydantic-ai and LangChain wait this long for a silent tool, so a swap must not cut such a call short."""


class Connection:
    """An adapter's client, which is the user's own or is made from a target and `Client`'s options.

    It holds nothing about a run, so any number of runs can share it. Each operation enters the client, which
    costs nothing inside an outer `async with`, and connects for that operation alone outside one.
    """

    def __init__(
        self,
        source: Source,
        options: dict[str, Any],
        on_progress: OnProgress | None,
        *,
        samples: bool,
        elicits: bool = False,
    ) -> None:
        """`samples` and `elicits` say which questions the adapter's own calls will bring a callback for."""
        if samples and options.get("on_sample"):
            raise Misuse("give either sampling_model or on_sample")
        if isinstance(source, Servers):
            if options:
                raise Misuse(f"give {', '.join(options)} to the {type(source).__name__} when you make it")
            self.client: Servers = source
        else:
            if samples:
                options = {"sample_tools": False, **options, "on_sample": True}
            if elicits and not options.get("on_elicit"):
                options = {**options, "on_elicit": True}
            self.client = Client(source, **{"limits": _LIMITS, **options})
        self.on_progress = on_progress
        self.stale = False

    async def tools(self) -> list[Tool]:
        """The tools that a model may be shown now. A stale list is used, since a run can go on with it."""
        async with self.client:
            tools = await self.client.tools()
            if tools.stale and not self.stale:
                warning = "The model is given a list of tools that may be incomplete or out of date"
                log.warning("%s", printable("; ".join([warning, *self._missing_servers()])))
        self.stale = tools.stale
        return [tool for tool in tools if for_model(tool)]

    async def call(self, name: str, arguments: Object | None, **options: Any) -> CallToolResult:
        async with self.client:
            return await self.client.call_tool(name, arguments, on_progress=self.on_progress, **options)

    async def resume(self, paused: PausedCall, answers: Object, **options: Any) -> CallToolResult:
        async with self.client:
            return await self.client.resume_call(paused, answers, on_progress=self.on_progress, **options)

    def answers_elicitation(self, tool: str) -> bool:
        """Whether the tool's client has a callback of its own for it."""
        client = self._client_of(tool)
        return client is not None and callable(client._callbacks.own.get("elicitation"))

    def server_info(self, tool: str) -> Object:
        client = self._client_of(tool)
        return {} if client is None else client.server_info

    def _missing_servers(self) -> Iterator[str]:
        for server in self.client.servers.values() if isinstance(self.client, ClientGroup) else ():
            if server.state != "up":
                cause = f" ({server.last_error})" if server.last_error else ""
                yield f"{server.name} is {server.state}{cause}"

    def _client_of(self, tool: str) -> Client | None:
        if isinstance(self.client, Client):
            return self.client
        server = self.client.servers.get(self.client.server_of(tool) or "")
        return None if server is None else server.client


class Adapter:
    """What every adapter offers beside its framework's own interface."""

    _connection: Connection

    @property
    def client(self) -> Servers:
        """For prompts, resources, events and everything else."""
        return self._connection.client

    @property
    def stale(self) -> bool:
        """Whether the last list of tools may have been incomplete or out of date."""
        return self._connection.stale

    async def __aenter__(self) -> Self:
        await self.client.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.client.__aexit__(*exc_info)


def explain(name: str, error: CallError) -> str:
    """What a model is told of a call with no result.

    A transport's own words can hold a URL, a command line or a server's stderr, so they go only to the log.
    """
    tool = excerpt(name, 130)
    log.warning("The call of %s failed: %s", tool, error)
    unknown = "The call may have run, so check before you repeat it."
    match error:
        case ConnectionLost():
            return f"The connection to the server of {tool} was lost. {unknown}"
        case CallTimeout():
            return f"The server did not answer the call of {tool} in time. {unknown}"
        case HttpError(status=status) if status < 500:
            return f"The server refused the call of {tool} with HTTP {status}."
        case HttpError(status=status):
            return f"The call of {tool} failed with HTTP {status}. {unknown}"
        case RemoteError():
            return f"The call of {tool} failed: {error}"
    return f"The call of {tool} failed with {type(error).__name__}. {unknown}"


def content_of(result: CallToolResult) -> Iterator[Part]:
    """The result's blocks as text and media. Structured content stands in only where there are none."""
    return parts_of(CallToolResult(result.content) if result.content else result)
