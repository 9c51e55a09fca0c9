"""Listing and reading resources."""

from attrs import Factory, define, field

from .base import JSONObject, Listed, UnknownContent
from .common import CacheableResult
from .content import BlobResourceContents, Resource, TextResourceContents, joined_text
from .display import Annotations, Icon
from .paging import PaginatedResult


@define(repr=False)
class ResourceTemplate(Listed):
    """A family of resources, whose URIs fit an RFC 6570 template."""

    uri_template: str
    name: str
    title: str | None = None
    description: str | None = None
    mime_type: str | None = None
    annotations: Annotations | None = None
    icons: list[Icon] | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class ListResourcesResult(PaginatedResult):
    """One page of `resources/list`."""

    resources: list[Resource] = Factory(list)


@define(repr=False)
class ListResourceTemplatesResult(PaginatedResult):
    """One page of `resources/templates/list`."""

    resource_templates: list[ResourceTemplate] = Factory(list)


@define(repr=False)
class ReadResourceResult(CacheableResult):
    """The result of `resources/read`, which may hold several contents."""

    contents: list[TextResourceContents | BlobResourceContents | UnknownContent] = Factory(list)

    @property
    def text(self) -> str:
        """The contents that are text, joined by newlines."""
        return joined_text(self.contents)
