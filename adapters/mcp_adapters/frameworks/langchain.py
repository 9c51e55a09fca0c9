"""A middleware for LangChain's agents."""

import base64
import functools
import itertools
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import attrs

from mcp_core import CallError, Misuse
from mcp_core.errors import LoginRequired, needs_extra
from mcp_core.models import (
    CallToolResult,
    CreateMessageRequestParams,
    CreateMessageResult,
    ResourceLink,
    Tool,
)
from mcp_core.vendors.parts import Part
from mcp_core.wire.codec import Object

from ..app.typed import is_async
from .connection import Adapter, Connection, OnProgress, Source, content_of, explain
from .sampling import reply, turns

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.constants import TAG_NOSTREAM
    from langgraph.types import Command

    from .interrupts import Interrupts
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(needs_extra("McpMiddleware", "langchain"), name=error.name) from error

__all__ = ["McpMiddleware"]

_Blocks = list[str | dict[Any, Any]]
_IN_RESULTS = ("image",)
"""Other media go as files. One block of the type `audio` would turn a tool's whole result into JSON text."""
_numbers = itertools.count(1)


class McpMiddleware(Adapter, AgentMiddleware[Any, Any, Any]):
    """The tools of an MCP server, current at every step: `create_agent(model, [], middleware=[middleware])`.

    `target` and `options` are those of `Client`, or `target` is a `Client` or a `ClientGroup`. An elicitation
    is an interrupt, unless the client has a function for `on_elicit`. `tool_filter` is given the run's
    context and a `Tool`, and what it refuses is neither shown nor called. `include_instructions` adds the
    server's to the system message. `sampling_model` answers sampling. `on_progress` is as in `call_tool`.
    """

    def __init__(
        self,
        target: Source,
        *,
        tool_filter: Callable[[Any, Tool], bool] | None = None,
        include_instructions: bool = False,
        sampling_model: BaseChatModel | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> None:
        sampler = None if sampling_model is None else _Sampler(sampling_model)
        self._connection = Connection(target, options, on_progress, samples=bool(sampler), elicits=True)
        self._call = functools.partial(self._connection.call, on_sample=sampler)
        self._interrupts = Interrupts(self._connection, sampler)
        if tool_filter is not None and is_async(tool_filter):  # Its coroutine would count as a yes.
            raise Misuse("tool_filter must be a plain function")
        self._tool_filter = tool_filter
        self._include_instructions = include_instructions
        self._number = next(_numbers)

    @property
    def name(self) -> str:
        """An agent refuses two middlewares of one name."""
        return f"{type(self).__name__}{self._number}"

    async def list_tools(self, context: Any = None) -> list[BaseTool]:
        """The tools as they are now, for a graph of your own. `context` is for `tool_filter`."""
        async with self:
            return [self._converted(tool) for tool in await self._allowed(context)]

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        # A server cannot take the place of a tool that the agent has already.
        taken = {tool.name if isinstance(tool, BaseTool) else tool.get("name") for tool in request.tools}
        async with self:
            ours = [tool for tool in await self.list_tools(request.runtime.context) if tool.name not in taken]
            instructions = self.client.instructions if self._include_instructions else None
        request = request.override(tools=[*request.tools, *ours])
        if instructions:
            system = request.system_message or SystemMessage([])
            before = [_block(system.content)] if isinstance(system.content, str) else system.content
            content = [*before, _block(instructions)]
            request = request.override(system_message=system.model_copy(update={"content": content}))
        return await handler(request)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage | Command[Any]:
        if request.tool is not None:
            return await handler(request)
        name = request.tool_call["name"]
        async with self:
            found = (tool for tool in await self._allowed(request.runtime.context) if tool.name == name)
            if tool := next(found, None):
                request = request.override(tool=self._converted(tool))
            return await handler(request)

    async def _allowed(self, context: Any) -> list[Tool]:
        allows = self._tool_filter
        return [tool for tool in await self._connection.tools() if allows is None or allows(context, tool)]

    def _converted(self, tool: Tool) -> BaseTool:
        hints = tool.annotations and attrs.asdict(tool.annotations, filter=_is_hint)
        about = {key: value for key, value in {"annotations": hints, "_meta": tool.meta}.items() if value}
        server = self._connection.server_info(tool.name)
        return _McpTool(
            name=tool.name,
            description=tool.description or "",
            args_schema=_left_open(tool.input_schema),
            metadata={
                "mcp": {key: value for key, value in {"tool": about, "server": server}.items() if value}
            },
            response_format="content_and_artifact",
            handle_tool_error=_error_content,
            call=self._call if self._connection.answers_elicitation(tool.name) else self._interrupts.call,
        )


class _Failure(ToolException):
    """Carries the content of a `ToolMessage` whose status is `error`."""


class _McpTool(BaseTool):
    """One tool. `StructuredTool` would take an argument named `config` or `run_manager` for its own."""

    call: Callable[[str, Object], Awaitable[CallToolResult]]

    def _run(self, /, **arguments: Any) -> Any:
        raise NotImplementedError("an MCP tool is async, so use ainvoke or astream")

    async def _arun(self, /, **arguments: Any) -> tuple[_Blocks, Object | None]:
        try:
            result = await self.call(self.name, arguments)
        except LoginRequired:
            raise
        except CallError as error:
            raise _Failure([_block(explain(self.name, error))]) from error
        blocks: _Blocks = [*_blocks(result)]
        if result.is_error:
            raise _Failure(blocks or [_block(f"The tool {self.name!r} failed.")])
        value = result.structured_content
        return blocks, None if value is None else {"structured_content": value}


def _error_content(error: ToolException) -> Any:
    return error.args[0]


def _is_hint(field: Any, value: Any) -> bool:
    return value is not None and field.name != "extra"


def _left_open(schema: Object) -> Object:
    """LangChain's conversions for vendors close an object with no properties, unless it is marked open."""
    properties = schema.get("properties")
    for each in properties.values() if type(properties) is dict else ():
        kind = each.get("type") if type(each) is dict else None
        is_object = "object" in (kind if type(kind) is list else [kind])
        if is_object and not each.get("properties") and "unevaluatedProperties" not in each:
            each.setdefault("additionalProperties", True)
    return {"properties": {}, **schema}


def _blocks(result: CallToolResult) -> Iterator[Object]:
    if not result.content:
        yield from map(_block, content_of(result))
    for each in result.content:
        # A vendor can fetch only from the web, and fails the whole request for any other link.
        if isinstance(each, ResourceLink) and each.uri.startswith(("http://", "https://")) and each.mime_type:
            yield {"type": _kind(each.mime_type, _IN_RESULTS), "url": each.uri, "mime_type": each.mime_type}
        else:
            yield from map(_block, content_of(CallToolResult([each])))


def _block(part: Part, kinds: tuple[str, ...] = _IN_RESULTS) -> Object:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    data = base64.b64encode(part.data).decode()
    return {"type": _kind(part.mime_type, kinds), "base64": data, "mime_type": part.mime_type}


def _kind(mime_type: str, kinds: tuple[str, ...]) -> str:
    family = mime_type.partition("/")[0]
    return family if family in kinds else "file"


@attrs.frozen(eq=False)
class _Sampler:
    """Answers sampling with a chat model. Its reply is kept out of the agent's stream of messages."""

    model: BaseChatModel

    async def __call__(self, question: CreateMessageRequestParams) -> CreateMessageResult:
        history: list[BaseMessage] = [SystemMessage(question.system_prompt)] if question.system_prompt else []
        for role, parts in turns(question):
            blocks: _Blocks = [_block(part, ("image", "audio")) for part in parts]
            history.append(HumanMessage(blocks) if role == "user" else AIMessage(blocks))
        # Chat models have no common settings. Each has fields of its own, and ignores or refuses others.
        wanted = dict.fromkeys(("max_tokens", "max_output_tokens", "num_predict"), question.max_tokens)
        settings = {**wanted, "temperature": question.temperature}
        known = type(self.model).model_fields
        model = self.model.model_copy(
            update={key: value for key, value in settings.items() if key in known and value is not None}
        )
        answer = await model.ainvoke(history, {"tags": [TAG_NOSTREAM]}, stop=question.stop_sequences)
        return reply(str(answer.text), str(answer.response_metadata.get("model_name", "unknown")))
