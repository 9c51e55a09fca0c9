"""A server for the OpenAI Agents SDK."""

import base64
import contextlib
import hashlib
import inspect
from typing import Any, TypeVar

import attrs

from mcp_core import CallError, Misuse, models
from mcp_core.errors import needs_extra
from mcp_core.text import excerpt
from mcp_core.vendors.parts import Part
from mcp_core.wire.codec import Object, encode

from .connection import Adapter, Connection, OnProgress, Source, content_of, explain, log
from .sampling import reply, turns

try:
    from agents import AgentBase, ItemHelpers, Model, ModelSettings, ModelTracing, RunContextWrapper
    from agents.mcp import MCPServer, ToolFilter, ToolFilterContext
    from mcp import types
    from pydantic import BaseModel, ValidationError
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(needs_extra("McpServer", "openai-agents"), name=error.name) from error

__all__ = ["McpServer"]

_Theirs = TypeVar("_Theirs", bound=BaseModel)
_BASE_OPTIONS = inspect.signature(MCPServer).parameters
_NOTE = "mcp-sansio/agent"
"""`call_tool` is not told the agent, but it is given the `_meta` of the tool as it was listed for that agent.
So what the agent's `mcp_config` asks of a call travels there, under this key, and is never sent."""


class McpServer(Adapter, MCPServer):
    """The tools of an MCP server, current at every step: `Agent(..., mcp_servers=[McpServer(target)])`.

    `target` and `options` are those of `Client`, or `target` is a `Client` or a `ClientGroup`. `options` may
    also hold any of the SDK's `MCPServer`, such as `require_approval`. `name` and `tool_filter` are as in its
    `MCPServerStdio`, and `on_progress` is as in `call_tool`. `sampling_model` answers the server's sampling.
    """

    def __init__(
        self,
        target: Source,
        *,
        name: str = "mcp",
        tool_filter: ToolFilter = None,
        sampling_model: Model | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> None:
        if isinstance(tool_filter, dict) and tool_filter.keys() - {
            "allowed_tool_names",
            "blocked_tool_names",
        }:
            raise Misuse("a tool_filter's keys are allowed_tool_names and blocked_tool_names")
        self._raises = "failure_error_function" in options
        super().__init__(**{key: options.pop(key) for key in _BASE_OPTIONS if key in options})
        self._connection = Connection(target, options, on_progress, samples=sampling_model is not None)
        self._name = name
        self.tool_filter = tool_filter
        self._sampler = None if sampling_model is None else _Sampler(sampling_model)
        self._entered = contextlib.AsyncExitStack()

    @property
    def name(self) -> str:
        return self._name

    async def connect(self) -> None:
        await self._entered.enter_async_context(self)

    async def cleanup(self) -> None:
        await self._entered.aclose()

    def invalidate_tools_cache(self) -> None:
        """There is nothing to do, since the list is always current."""

    async def list_tools(
        self, run_context: RunContextWrapper[Any] | None = None, agent: AgentBase[Any] | None = None
    ) -> list[types.Tool]:
        config = {} if agent is None else agent.mcp_config
        listed = []
        for ours in await self._connection.tools():
            tool = _theirs(types.Tool, ours.to_wire())
            if not await self._allows(tool, run_context, agent):
                continue
            note: Object = {"raises": True} if "failure_error_function" in config else {}
            if config.get("tool_needs_approval"):
                note["digest"] = _digest(ours)
            listed.append(
                tool.model_copy(update={"meta": {**(tool.meta or {}), _NOTE: note}}) if note else tool
            )
        return listed

    async def call_tool(
        self, tool_name: str, arguments: dict[str, Any] | None, meta: dict[str, Any] | None = None
    ) -> types.CallToolResult:
        meta = dict(meta or {})
        note = meta.pop(_NOTE, {})
        try:
            if "digest" in note and not await self._is_unchanged(tool_name, note["digest"]):
                return _failure("The tool has changed or gone since it was approved, and was not called.")
            result = await self._connection.call(
                tool_name, arguments, meta=meta or None, on_sample=self._sampler
            )
        except CallError as error:
            if self._raises or "raises" in note:
                raise
            return _failure(explain(tool_name, error))  # The SDK's default would not tell the model why.
        # The SDK's types refuse a whole result for one block that they do not know.
        blocks: list[models.ContentBlock] = [
            models.TextContent(encode(block.block).decode())
            if isinstance(block, models.UnknownContent)
            else block
            for block in result.content
        ] or [models.TextContent(str(part)) for part in content_of(result)]
        return _theirs(types.CallToolResult, attrs.evolve(result, content=blocks).to_wire())

    async def list_prompts(self) -> types.ListPromptsResult:
        async with self.client:
            prompts = await self.client.prompts()
        return _theirs(types.ListPromptsResult, {"prompts": [each.to_wire() for each in prompts]})

    async def get_prompt(self, name: str, arguments: dict[str, Any] | None = None) -> types.GetPromptResult:
        async with self.client:
            return _theirs(types.GetPromptResult, (await self.client.get_prompt(name, arguments)).to_wire())

    async def list_resources(self, cursor: str | None = None) -> types.ListResourcesResult:
        async with self.client:
            resources = await self.client.resources()
        return _theirs(types.ListResourcesResult, {"resources": [each.to_wire() for each in resources]})

    async def list_resource_templates(self, cursor: str | None = None) -> types.ListResourceTemplatesResult:
        async with self.client:
            templates = [each.to_wire() for each in await self.client.resource_templates()]
        return _theirs(types.ListResourceTemplatesResult, {"resourceTemplates": templates})

    async def read_resource(self, uri: str) -> types.ReadResourceResult:
        async with self.client:
            return _theirs(types.ReadResourceResult, (await self.client.read_resource(uri)).to_wire())

    async def _is_unchanged(self, name: str, digest: str) -> bool:
        return any(tool.name == name and _digest(tool) == digest for tool in await self._connection.tools())

    async def _allows(
        self, tool: types.Tool, run_context: RunContextWrapper[Any] | None, agent: AgentBase[Any] | None
    ) -> bool:
        rule = self.tool_filter
        if rule is None:
            return True
        if not callable(rule):
            blocked = tool.name in rule.get("blocked_tool_names", ())
            return not blocked and tool.name in rule.get("allowed_tool_names", [tool.name])
        if run_context is None or agent is None:
            raise Misuse("a tool_filter that is a function needs run_context and agent")
        try:
            verdict = rule(ToolFilterContext(run_context, agent, self.name), tool.model_copy(deep=True))
            return bool(await verdict if inspect.isawaitable(verdict) else verdict)
        except Exception:
            log.exception("The tool_filter failed, so %s is left out", excerpt(tool.name, 130))
            return False


def _theirs(model: type[_Theirs], wire: Object) -> _Theirs:
    """The official SDK's model, less any optional member that is malformed, which it would refuse."""
    try:
        return model.model_validate(wire)
    except ValidationError as error:
        optional = {each.alias or name for name, each in model.model_fields.items() if not each.is_required()}
        malformed = optional & {each["loc"][0] for each in error.errors() if each["loc"]}
        return model.model_validate({key: value for key, value in wire.items() if key not in malformed})


def _failure(text: str) -> types.CallToolResult:
    return _theirs(types.CallToolResult, {"content": [{"type": "text", "text": text}], "isError": True})


def _digest(tool: models.Tool) -> str:
    return hashlib.sha256(encode(tool.to_wire())).hexdigest()


def _input(part: Part) -> Object:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    data = base64.b64encode(part.data).decode()
    if part.mime_type.startswith("audio/"):
        kind = "mp3" if part.mime_type == "audio/mpeg" else part.mime_type.removeprefix("audio/")
        return {"type": "input_audio", "input_audio": {"data": data, "format": kind}}
    return {"type": "input_image", "image_url": f"data:{part.mime_type};base64,{data}", "detail": "auto"}


@attrs.frozen(eq=False)
class _Sampler:
    """Answers sampling with one of the SDK's models, whose settings have no stop sequences."""

    model: Model

    async def __call__(self, question: models.CreateMessageRequestParams) -> models.CreateMessageResult:
        items: list[Any] = [
            {"role": role, "content": [*map(_input, parts)] if role == "user" else "\n".join(map(str, parts))}
            for role, parts in turns(question)
        ]
        response = await self.model.get_response(
            question.system_prompt,
            items,
            ModelSettings(max_tokens=question.max_tokens, temperature=question.temperature),
            tools=[],
            output_schema=None,
            handoffs=[],
            tracing=ModelTracing.ENABLED_WITHOUT_DATA,
            previous_response_id=None,
            conversation_id=None,
            prompt=None,
        )
        text = "".join(ItemHelpers.extract_text(item) or "" for item in response.output)
        return reply(text, str(getattr(self.model, "model", "unknown")))
