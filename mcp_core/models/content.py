"""The blocks that tool results, prompts and resources are made of."""

from collections.abc import Iterable
from typing import ClassVar, Literal, TypeAlias

from attrs import define, field

from .base import JSONObject, Listed, Model, UnknownContent
from .display import Annotations, Icon


@define(repr=False)
class TextContent(Model):
    """A block of text."""

    type: ClassVar[Literal["text"]] = "text"
    text: str
    annotations: Annotations | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class ImageContent(Model):
    """An image. `data` is the image itself; base64 is only its form on the wire."""

    type: ClassVar[Literal["image"]] = "image"
    data: bytes
    mime_type: str
    annotations: Annotations | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class AudioContent(Model):
    """A sound. `data` is the sound itself; base64 is only its form on the wire."""

    type: ClassVar[Literal["audio"]] = "audio"
    data: bytes
    mime_type: str
    annotations: Annotations | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class Resource(Listed):
    """Something that a server can read, as it appears in the server's list."""

    uri: str
    name: str
    title: str | None = None
    description: str | None = None
    mime_type: str | None = None
    size: int | None = None
    annotations: Annotations | None = None
    icons: list[Icon] | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class ResourceLink(Resource):
    """A block that points to a resource, which need not be in the server's list."""

    type: ClassVar[Literal["resource_link"]] = "resource_link"


@define(repr=False)
class TextResourceContents(Model):
    """What was read from a resource, as text."""

    uri: str
    text: str
    mime_type: str | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class BlobResourceContents(Model):
    """What was read from a resource, as bytes. Base64 is only their form on the wire."""

    uri: str
    blob: bytes
    mime_type: str | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class EmbeddedResource(Model):
    """A block that carries the contents of a resource."""

    type: ClassVar[Literal["resource"]] = "resource"
    resource: TextResourceContents | BlobResourceContents
    annotations: Annotations | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


ContentBlock: TypeAlias = (
    TextContent | ImageContent | AudioContent | ResourceLink | EmbeddedResource | UnknownContent
)


def joined_text(blocks: Iterable[Model]) -> str:
    return "\n".join(each.text for each in blocks if isinstance(each, TextContent | TextResourceContents))
