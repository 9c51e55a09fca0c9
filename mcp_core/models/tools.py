"""Tools, and what calling one gives."""

from typing import Any, Literal

from attrs import Factory, define, field

from .base import JSONObject, Listed, Model
from .common import Result
from .content import ContentBlock, joined_text
from .display import Icon
from .paging import PaginatedResult


@define(repr=False)
class ToolAnnotations(Model):
    """What a tool says about itself. These are hints: trust them only as far as you trust the server."""

    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


@define(repr=False)
class ToolExecution(Model):
    """Whether a tool runs as a task, in 2025-11-25."""

    task_support: Literal["forbidden", "optional", "required"] | None = None


@define(repr=False)
class Tool(Listed):
    """A tool, as it appears in the server's list."""

    name: str
    input_schema: JSONObject = Factory(lambda: {"type": "object"})
    title: str | None = None
    description: str | None = None
    output_schema: JSONObject | None = None
    annotations: ToolAnnotations | None = None
    execution: ToolExecution | None = None
    icons: list[Icon] | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class ListToolsResult(PaginatedResult):
    """One page of `tools/list`."""

    tools: list[Tool] = Factory(list)


@define(repr=False)
class CallToolResult(Result):
    """What a tool gave. `is_error` means that the tool failed in a way that a model can act on."""

    content: list[ContentBlock] = Factory(list)
    structured_content: Any = None
    is_error: bool | None = None

    @property
    def text(self) -> str:
        """The text blocks, joined by newlines."""
        return joined_text(self.content)
