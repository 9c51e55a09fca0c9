"""Prompts, and the messages that they expand to."""

from attrs import Factory, define, field

from .base import JSONObject, Listed, Model
from .common import Result, Role
from .content import ContentBlock, joined_text
from .display import Icon
from .paging import PaginatedResult


@define(repr=False)
class PromptArgument(Model):
    """One argument that a prompt takes."""

    name: str
    title: str | None = None
    description: str | None = None
    required: bool | None = None


@define(repr=False)
class Prompt(Listed):
    """A prompt, as it appears in the server's list."""

    name: str
    title: str | None = None
    description: str | None = None
    arguments: list[PromptArgument] | None = None
    icons: list[Icon] | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class ListPromptsResult(PaginatedResult):
    """One page of `prompts/list`."""

    prompts: list[Prompt] = Factory(list)


@define(repr=False)
class PromptMessage(Model):
    """One message of an expanded prompt: a role and a block."""

    role: Role
    content: ContentBlock


@define(repr=False)
class GetPromptResult(Result):
    """The result of `prompts/get`: the prompt's messages, with its arguments filled in."""

    messages: list[PromptMessage] = Factory(list)
    description: str | None = None

    @property
    def text(self) -> str:
        """The text of the messages, whatever their roles, joined by newlines."""
        return joined_text(message.content for message in self.messages)
