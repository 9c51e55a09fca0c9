"""From a typed function and its options to an entry of the registry."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from mcp_core import Entry, Limits, Misuse
from mcp_core.protocol.lists import kind_named
from mcp_core.protocol.uri_template import UriTemplate
from mcp_core.server.hub import cache_hints
from mcp_core.wire.codec import Object, snapshot

from .handlers import (
    AppToolHandler,
    Completer,
    Handler,
    PromptHandler,
    ResourceHandler,
    Suggestions,
    ToolHandler,
)
from .typed import Edit, Signature, both, edited, to_json

if TYPE_CHECKING:
    from mcp_core.models import Annotations, Icon, ToolAnnotations

_SPELLINGS = {
    "read_only_hint": "readOnlyHint",
    "destructive_hint": "destructiveHint",
    "idempotent_hint": "idempotentHint",
    "open_world_hint": "openWorldHint",
    "last_modified": "lastModified",
}
_REMOVED_RANKS = 10_000
"""How many removed names keep their rank, at least."""


class _Options(TypedDict, total=False):
    """The options that tools, prompts and resources share."""

    name: str
    """By default the function's."""
    title: str
    description: str
    """By default from the docstring."""
    icons: Sequence[Icon | Object]
    meta: Object
    scopes: Sequence[str]
    """What a caller's token must have, where the server is protected."""


class ToolOptions(_Options, total=False):
    """The keyword arguments of `Server.tool` and `Server.add_tool`."""

    annotations: ToolAnnotations | Object
    input_schema: Object | Edit
    """In place of the one made from the signature, or a function that edits that one."""
    output_schema: Object | Edit | Literal[False]
    """Likewise for the return type. With False, the tool has none."""
    timeout: float
    """The seconds for which the function may run. After that it is cancelled, and the call fails."""
    view: str
    """The `ui://` URI of the view with which a host shows its results."""
    visibility: Sequence[Literal["model", "app"]]
    """Who may call it. With `["app"]` only a view does, and hosts keep it from the model."""
    task: bool | Literal["required"]
    """Run as a task for clients that take tasks; `required` refuses the others."""
    ask_first: bool
    """Become a task only at `ctx.start_task()`, so that questions before it are part of the call.

    In 2025-11-25 a request that asks for a task gets one at once, and every question is inside it.
    """


class PromptOptions(_Options, total=False):
    """The keyword arguments of `Server.prompt` and `Server.add_prompt`."""

    complete: Mapping[str, Suggestions]


class ResourceOptions(PromptOptions, total=False):
    """The keyword arguments of `Server.resource` and `Server.add_resource`."""

    mime_type: str
    size: int
    annotations: Annotations | Object
    cache_ttl: float
    """For how many seconds a client may reuse what it has read."""
    cache_scope: Literal["public", "private"]


class Ranks:
    """Numbers names in the order of their first definition.

    A name keeps its number when it is replaced, or removed and added again, so no item passes a cursor.
    """

    def __init__(self, offered: Mapping[tuple[str, str], Entry]) -> None:
        self._offered = offered
        self._ranks: dict[tuple[str, str], int] = {}
        self._counter = itertools.count()

    def of(self, kind: str, key: str) -> int:
        if len(self._ranks) > 2 * len(self._offered) + _REMOVED_RANKS:
            self._ranks = {name: rank for name, rank in self._ranks.copy().items() if name in self._offered}
        return self._ranks.setdefault((kind, str(key)), next(self._counter))


class Conventions(NamedTuple):
    """The settings of a server that apply to each of its entries."""

    limits: Limits
    convert: bool = True
    ignore_unknown: bool = False
    ranks: Ranks | None = None

    def entry(self, kind: str, item: Object, handler: Handler, **options: Any) -> Entry:
        rank = None if self.ranks is None else self.ranks.of(kind, item[kind_named(kind).key])
        return Entry(kind, item, handler, rank=rank, limits=self.limits, **options)


def tool_entry(function: Callable[..., Any], options: ToolOptions, conventions: Conventions) -> Entry:
    _check(options, ToolOptions)
    task, ask_first = options.get("task", False), options.get("ask_first", False)
    if task not in (False, True, "required") or (ask_first and not task):
        raise Misuse('task must be True, False or "required", and ask_first needs a task')
    make = ToolHandler
    if "view" in options or "visibility" in options:
        from mcp_core.extensions.apps import tool_meta

        meta = {
            **to_json(options.get("meta", {})),
            **tool_meta(options.get("view"), options.get("visibility")),
        }
        make, options = AppToolHandler, {**options, "meta": meta}
    handler = make(function, options.get("output_schema"))
    schema, accepts = _input_schemas(handler.signature, options.get("input_schema"), conventions)
    item = _item(
        handler,
        options,
        inputSchema=schema,
        outputSchema=handler.output_schema,
        annotations=options.get("annotations"),
        execution={"taskSupport": "optional" if task is True else task} if task else None,
    )
    return conventions.entry(
        "tools",
        item,
        handler,
        ask_first=ask_first,
        scopes=options.get("scopes", ()),
        timeout=options.get("timeout"),
        convert=conventions.convert,
        ignore_unknown=conventions.ignore_unknown,
        accepts=None if accepts == schema else accepts,
    )


def _input_schemas(
    signature: Signature, given: Object | Edit | None, conventions: Conventions
) -> tuple[Object, Object]:
    """The schema that a tool publishes, and the one that its arguments are checked against."""
    generated = signature.input_schema
    accepts = signature.accepted_schema if conventions.convert else generated
    if callable(given):
        schema = edited(generated, given)
        return schema, both(schema, generated, accepts)
    if not given:
        return generated, accepts
    schema = to_json(given)
    if conventions.ignore_unknown and "additionalProperties" not in schema and not signature.open_ended:
        # The function takes no other names, though its author's schema does not say so.
        names = dict.fromkeys(generated["properties"], True) | schema.get("properties", {})
        return schema, schema | {"properties": names, "additionalProperties": False}
    return schema, schema


def prompt_entry(function: Callable[..., Any], options: PromptOptions, conventions: Conventions) -> Entry:
    _check(options, PromptOptions)
    handler = PromptHandler(function)
    arguments = [
        _present(name=parameter.name, description=parameter.description, required=parameter.required)
        for parameter in handler.signature.parameters
    ]
    completer = Completer(handler.signature, options.get("complete", {}))
    return conventions.entry(
        "prompts",
        _item(handler, options, arguments=arguments),
        handler,
        completer=completer,
        scopes=options.get("scopes", ()),
    )


def resource_entry(
    function: Callable[..., Any], uri: str, options: ResourceOptions, conventions: Conventions
) -> Entry:
    _check(options, ResourceOptions)
    hints = cache_hints(options.get("cache_ttl", 0), options.get("cache_scope", "private"))
    given = {"ttlMs": "cache_ttl" in options, "cacheScope": "cache_scope" in options}
    meta = snapshot(to_json(options.get("meta")), conventions.limits)
    handler = ResourceHandler(
        function, options.get("mime_type"), meta, {k: v for k, v in hints.items() if given[k]}
    )
    variables = set(UriTemplate(uri).variables) if "{" in uri else set()
    parameters = handler.signature.parameters
    if unmatched := {p.name for p in parameters if p.required} - variables:
        raise Misuse(f"the function needs {', '.join(sorted(unmatched))}, which {uri!r} does not have")
    if (unmatched := variables - {p.name for p in parameters}) and not handler.signature.open_ended:
        raise Misuse(f"{uri!r} has {', '.join(sorted(unmatched))}, which the function does not take")
    item = _item(handler, options, mimeType=options.get("mime_type"), annotations=options.get("annotations"))
    if not variables:
        return conventions.entry(
            "resources",
            {**item, **_present(uri=uri, size=options.get("size"))},
            handler,
            scopes=options.get("scopes", ()),
        )
    completer = Completer(handler.signature, options.get("complete", {}))
    return conventions.entry(
        "resourceTemplates",
        {**item, "uriTemplate": uri},
        handler,
        completer=completer,
        scopes=options.get("scopes", ()),
    )


def _item(handler: Handler, options: _Options, **fields: Any) -> Object:
    function = getattr(handler.function, "func", handler.function)
    item: Object = to_json(
        _present(
            name=options.get("name", getattr(function, "__name__", type(function).__name__)),
            title=options.get("title"),
            description=options.get("description", handler.signature.description),
            **fields,
            icons=options.get("icons"),
            _meta=options.get("meta"),
        )
    )
    return item


def _present(**fields: Any) -> Object:
    return {name: value for name, value in fields.items() if value is not None}


def _check(options: Mapping[str, object], known: Any) -> None:
    if unknown := options.keys() - known.__optional_keys__:
        choices = ", ".join(sorted(known.__optional_keys__))
        raise TypeError(f"unknown option {', '.join(sorted(unknown))}; the options are {choices}")
    if isinstance(annotations := options.get("annotations"), Mapping):
        for key in annotations.keys() & _SPELLINGS.keys():  # Hosts would ignore a misspelt key.
            raise TypeError(f"a dict of annotations is in wire form: write {_SPELLINGS[key]}, not {key}")
