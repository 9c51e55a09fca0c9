"""A toolset for pydantic-ai."""

import contextlib
import copy
from collections.abc import Awaitable, Callable
from typing import Any, Literal

import attrs

from mcp_core import CallError, Misuse, RemoteError, ToolError
from mcp_core.errors import LoginRequired, needs_extra
from mcp_core.models import (
    CallToolResult,
    CreateMessageRequestParams,
    CreateMessageResult,
    TextContent,
    Tool,
    ToolAnnotations,
)
from mcp_core.vendors.parts import Part, parts_of
from mcp_core.wire.codec import Object, decode, member

from .connection import Adapter, Connection, OnProgress, Source, content_of, explain
from .sampling import reply, turns

try:
    from pydantic_ai import ModelRetry, ModelSettings, RunContext, ToolFailed, messages, tools
    from pydantic_ai.direct import model_request
    from pydantic_ai.models import Model
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
    from pydantic_ai.usage import RunUsage, UsageLimits
    from pydantic_core import SchemaValidator, core_schema
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(needs_extra("McpToolset", "pydantic-ai"), name=error.name) from error

__all__ = ["McpToolset"]

_ANY_OBJECT = SchemaValidator(core_schema.dict_schema(core_schema.str_schema()))
"""The server checks the arguments."""
_ProcessToolCall = Callable[[RunContext[Any], Callable[..., Awaitable[Any]], str, Object], Awaitable[Any]]


class McpToolset(Adapter, AbstractToolset[Any]):
    """The tools of an MCP server, current at every step: `Agent(model, toolsets=[McpToolset(target)])`.

    `target` and `options` are those of `Client`, or `target` is a `Client` or a `ClientGroup`. `on_progress`
    is as in `call_tool`. The other settings mean what they do in pydantic-ai's `MCPToolset`.
    """

    def __init__(
        self,
        target: Source,
        *,
        id: str | None = None,
        max_retries: int | None = None,
        tool_error_behavior: Literal["retry", "failed", "error"] = "retry",
        process_tool_call: _ProcessToolCall | None = None,
        include_instructions: bool = False,
        include_return_schema: bool | None = None,
        sampling_model: Model | str | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> None:
        if tool_error_behavior not in _RAISED:
            raise Misuse(f"tool_error_behavior must be one of {', '.join(_RAISED)}")
        self._connection = Connection(target, options, on_progress, samples=sampling_model is not None)
        self._id = id
        self._max_retries = max_retries
        self._on_error = tool_error_behavior
        self._process_tool_call = process_tool_call
        self._include_instructions = include_instructions
        self._include_return_schema = include_return_schema
        self._sampling_model = sampling_model

    @property
    def id(self) -> str | None:
        return self._id

    async def get_instructions(self, ctx: RunContext[Any]) -> messages.InstructionPart | None:
        if not self._include_instructions:
            return None
        await self._connection.tools()  # A group waits for its servers only when a list is read.
        text = self.client.instructions
        if self._id is None:
            return messages.InstructionPart(text) if text else None
        return messages.InstructionPart(text or "", on_change="append")  # That keeps the cached prefix.

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            tool.name: await self.get_tool_for_tool_def(self._definition(tool), ctx)
            for tool in await self._connection.tools()
        }

    async def get_tool_for_tool_def(
        self, tool_def: tools.ToolDefinition, ctx: RunContext[Any]
    ) -> ToolsetTool[Any]:
        retries = ctx.max_retries if self._max_retries is None else self._max_retries
        return ToolsetTool(toolset=self, tool_def=tool_def, max_retries=retries, args_validator=_ANY_OBJECT)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        meta = member(tool.tool_def.metadata, "meta")
        page = member(meta, "ui", "resourceUri") or member(meta, "ui/resourceUri")
        results: dict[str, CallToolResult] = {}

        async def call(name: str, args: Object, *, metadata: Object | None = None) -> Any:
            results[name] = result = await self._call(ctx, name, args, metadata)
            return _returned(copy.deepcopy(result) if page else result)

        hook = self._process_tool_call
        value = await (call(name, tool_args) if hook is None else hook(ctx, call, name, tool_args))
        # The page of an MCP App gets the whole result, unless the hook has changed what the model gets.
        if type(page) is not str or name not in results or value != _returned(results[name]):
            return value
        app = {
            "resource_uri": page,
            "tool_input": _from_the_model(ctx, tool_args),
            "result": {"isError": False, **results[name].to_wire()},
            "toolset_id": self._id,
        }
        return messages.ToolReturn(value, metadata={"mcp_app": app})

    def _definition(self, tool: Tool) -> tools.ToolDefinition:
        hints = tool.annotations
        # Filters index this by a hint's wire name, so those that are not set are there too.
        on_the_wire = hints and {**_NO_HINTS, **hints.to_wire()}
        return tools.ToolDefinition(
            name=tool.name,
            description=tool.description,
            parameters_json_schema=tool.input_schema,
            metadata={"meta": tool.meta, "annotations": on_the_wire},
            annotations=None if hints is None else _annotations(hints),
            return_schema=tool.output_schema or None,
            include_return_schema=self._include_return_schema,
        )

    async def _call(
        self, ctx: RunContext[Any], name: str, args: Object, metadata: Object | None
    ) -> CallToolResult:
        model = self._sampling_model
        sampler = None if model is None else _Sampler(model, ctx.usage, ctx.usage_limits or UsageLimits())
        try:
            result = await self._connection.call(name, args, meta=metadata, on_sample=sampler)
        except CallError as error:
            if self._on_error == "error" or isinstance(error, LoginRequired):
                raise
            # `ModelRetry` urges the model to call again, which is safe only if the server refused the call.
            raised = ModelRetry if isinstance(error, RemoteError) else ToolFailed
            raise raised(explain(name, error)) from error
        if result.is_error:
            texts = [part for part in parts_of(result) if isinstance(part, str)]
            raise _RAISED[self._on_error]("\n".join(texts) or f"The tool {name!r} failed.")
        return result


_RAISED: dict[str, Callable[[str], Exception]] = {
    "retry": ModelRetry,
    "failed": ToolFailed,
    "error": ToolError,
}
_NO_HINTS = dict.fromkeys(("title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"))


def _annotations(hints: ToolAnnotations) -> tools.ToolAnnotations:
    return tools.ToolAnnotations(
        read_only=hints.read_only_hint,
        destructive=hints.destructive_hint,
        idempotent=hints.idempotent_hint,
        open_world=hints.open_world_hint,
    )


def _from_the_model(ctx: RunContext[Any], arguments: Object) -> Object:
    """Those that the model itself gave. The others may be secrets, which a page must not see."""
    turn = next((each for each in reversed(ctx.messages) if isinstance(each, messages.ModelResponse)), None)
    calls = (each for each in (turn.tool_calls if turn else ()) if each.tool_call_id == ctx.tool_call_id)
    given = next((call.args_as_dict() for call in calls), {})
    return {key: copy.deepcopy(value) for key, value in given.items() if arguments.get(key) == value}


def _returned(result: CallToolResult) -> Any:
    """As from `MCPToolset`: the structured value if the rest is text, and JSON text as its value."""
    value = result.structured_content
    if value is not None and all(isinstance(block, TextContent) for block in result.content):
        return value["result"] if type(value) is dict and value.keys() == {"result"} else value
    items = [_parsed(part) if isinstance(part, str) else _content(part) for part in content_of(result)]
    return items[0] if len(items) == 1 else items


def _parsed(text: str) -> Any:
    with contextlib.suppress(ValueError):
        if text.startswith(("[", "{")):
            return decode(text.encode())
    return text


def _content(part: Part) -> str | messages.BinaryContent:
    if isinstance(part, str):
        return part
    return messages.BinaryContent.narrow_type(messages.BinaryContent(part.data, media_type=part.mime_type))


@attrs.frozen
class _Sampler:
    """Answers sampling within one run's limits, and counts it in that run's usage.

    Those of one run are equal, so its parallel calls get an answer even where the wire hides which one asks.
    """

    model: Model | str = attrs.field(eq=id)
    usage: RunUsage = attrs.field(eq=id)
    limits: UsageLimits = attrs.field(eq=False)

    async def __call__(self, question: CreateMessageRequestParams) -> CreateMessageResult:
        history: list[messages.ModelMessage] = []
        if question.system_prompt:
            history.append(messages.ModelRequest([messages.SystemPromptPart(question.system_prompt)]))
        for role, parts in turns(question):
            if role == "user":
                history.append(messages.ModelRequest([messages.UserPromptPart([*map(_content, parts)])]))
            else:
                history.append(messages.ModelResponse([messages.TextPart(str(part)) for part in parts]))
        settings = ModelSettings(max_tokens=question.max_tokens)
        if question.temperature is not None:
            settings["temperature"] = question.temperature
        if question.stop_sequences:
            settings["stop_sequences"] = question.stop_sequences
        self.limits.check_before_request(self.usage)
        self.limits.check_tokens(self.usage)
        self.usage.requests += 1
        response = await model_request(self.model, history, model_settings=settings)
        self.usage.incr(response.usage)
        self.limits.check_tokens(self.usage)
        name = response.model_name or "unknown"
        return reply(response.text or "", name, cut_short=response.finish_reason == "length")
