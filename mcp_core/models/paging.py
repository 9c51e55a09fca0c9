"""Lists that come a page at a time."""

from attrs import define, field

from .common import CacheableResult, Params


@define(repr=False)
class PaginatedRequestParams(Params):
    """The parameters of a request for a list. Without `cursor`, it asks for the first page."""

    cursor: str | None = None


@define(repr=False)
class PaginatedResult(CacheableResult):
    """One page of a list. The last page has no `next_cursor`."""

    next_cursor: str | None = field(default=None, kw_only=True)
