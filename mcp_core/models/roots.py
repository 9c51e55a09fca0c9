"""The folders and files in which a client lets a server work."""

from attrs import Factory, define, field

from .base import JSONObject, Model
from .common import Result


@define(repr=False)
class Root(Model):
    """One folder or file, named by its URI."""

    uri: str
    name: str | None = None
    meta: JSONObject | None = field(default=None, kw_only=True)


@define(repr=False)
class ListRootsResult(Result):
    """The client's answer to `roots/list`."""

    roots: list[Root] = Factory(list)
