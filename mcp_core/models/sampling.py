"""A server asks the client's language model for a message."""

from typing import Any, ClassVar, Literal, TypeAlias

from attrs import Factory, define, field

from .augmented import TaskAugmentedRequestParams
from .base import JSONObject, Model, UnknownContent
from .common import Role
from .content import AudioContent, ContentBlock, ImageContent, TextContent, joined_text
from .tools import Tool


@define(repr=False)
class ToolUseContent(Model):
    """The model wants a tool to be called."""

    type: ClassVar[Literal["tool_use"]] = "tool_use"
    id: str
    name: str
    input: JSONObject = Factory(dict)
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class ToolResultContent(Model):
    """The answer to the `ToolUseContent` whose id is `tool_use_id`."""

    type: ClassVar[Literal["tool_result"]] = "tool_result"
    tool_use_id: str
    content: list[ContentBlock] = Factory(list)
    structured_content: Any = None
    is_error: bool | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


SamplingMessageContentBlock: TypeAlias = (
    TextContent | ImageContent | AudioContent | ToolUseContent | ToolResultContent | UnknownContent
)
_Content: TypeAlias = SamplingMessageContentBlock | list[SamplingMessageContentBlock]


@define(repr=False)
class SamplingMessage(Model):
    """One turn of a conversation. A list of blocks needs 2025-11-25 or later."""

    role: Role
    content: _Content
    meta: JSONObject | None = field(default=None, kw_only=True)

    @property
    def blocks(self) -> list[SamplingMessageContentBlock]:
        """The content as a list, even if it is one block."""
        return [self.content] if isinstance(self.content, Model) else list(self.content)

    @property
    def text(self) -> str:
        """The text blocks, joined by newlines."""
        return joined_text(self.blocks)


@define(repr=False)
class ModelHint(Model):
    """Part of the name of a model that would suit."""

    name: str | None = None


@define(repr=False)
class ModelPreferences(Model):
    """What matters in the choice of a model. Each priority is from 0 to 1."""

    hints: list[ModelHint] | None = None
    cost_priority: float | None = None
    speed_priority: float | None = None
    intelligence_priority: float | None = None


@define(repr=False)
class ToolChoice(Model):
    """Whether the model may, must or must not call a tool."""

    mode: Literal["auto", "required", "none"] | None = None


@define(repr=False)
class CreateMessageRequestParams(TaskAugmentedRequestParams):
    """The parameters of `sampling/createMessage`."""

    messages: list[SamplingMessage]
    max_tokens: int
    system_prompt: str | None = None
    model_preferences: ModelPreferences | None = None
    include_context: Literal["none", "thisServer", "allServers"] | None = None
    temperature: float | None = None
    stop_sequences: list[str] | None = None
    metadata: JSONObject | None = None
    tools: list[Tool] | None = None
    tool_choice: ToolChoice | None = None


@define(repr=False)
class CreateMessageResult(SamplingMessage):
    """The model's turn. Usual stop reasons are endTurn, stopSequence, maxTokens and toolUse."""

    model: str
    stop_reason: str | None = None
