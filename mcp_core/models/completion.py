"""Suggestions for an argument of a prompt or of a resource template."""

from typing import ClassVar, Literal

from attrs import Factory, define

from .base import Model
from .common import Params, Result


@define(repr=False)
class PromptReference(Model):
    """Names the prompt whose argument is being completed."""

    type: ClassVar[Literal["ref/prompt"]] = "ref/prompt"
    name: str
    title: str | None = None


@define(repr=False)
class ResourceTemplateReference(Model):
    """Names the resource template whose variable is being completed."""

    type: ClassVar[Literal["ref/resource"]] = "ref/resource"
    uri: str


@define(repr=False)
class CompletionArgument(Model):
    """The argument being completed, and what has been typed so far."""

    name: str
    value: str


@define(repr=False)
class CompletionContext(Model):
    """The arguments that are settled already."""

    arguments: dict[str, str] | None = None


@define(repr=False)
class CompleteRequestParams(Params):
    """The parameters of `completion/complete`."""

    ref: PromptReference | ResourceTemplateReference
    argument: CompletionArgument
    context: CompletionContext | None = None


@define(repr=False)
class Completion(Model):
    """The suggested values, and whether there are more than these."""

    values: list[str] = Factory(list)
    total: int | None = None
    has_more: bool | None = None


@define(repr=False)
class CompleteResult(Result):
    """The result of `completion/complete`."""

    completion: Completion
